package untrusted

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

var around = Surroundings{
	Environ: []string{"JOB_TOKEN=made-up-job-value", "MODEL=made-up-model-value", "REGION=made-up-region"},
	Stored: []api.Secret{
		{Name: "LLM", FromEnv: "MODEL", Hosts: []string{"model.example.com"}}, {Name: "GH", Hosts: []string{"api.github.com"}},
	},
	CodeHosts: HostsOf("git@Git.Corp.Example:team/app.git", "https://user:password@192.0.2.7:8443/app", "../sibling", ""),
	Preset: func(name string) (api.Preset, error) {
		return api.Preset{Rules: []string{name + ".com"}, Env: map[string][]string{"keyed": {"NPM_TOKEN=made-up-other"}}[name]}, nil
	},
}

func wantVerdict(t *testing.T, request api.CreateRequest, want string) {
	t.Helper()
	if request.Isolation == "" {
		request.Isolation = api.GVisorTier
	}
	err := Check(request, around)
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%+v: got %v, want %q", request, err, want)
	}
}

func TestRules(t *testing.T) {
	for want, rules := range map[string][]string{
		"open egress": {
			"*", "GET *", "*:443", "0.0.0.0/1", "::/0", "10.0.0.0/7", "*.com", "*.co.uk", "GET *.github.io",
			"*.amazonaws.com", "GET *.us-east-1.amazonaws.com", "*.core.windows.net", "GET *.sourceforge.net",
		},
		"may be a code host's": {"192.0.2.8", "192.0.2.8/32", "[2001:db8::1]:22", "10.1.0.0/16"},
		"plain variable":       {"@keyed"},
		"write access": {
			"github.com", "API.GitHub.com.", "github.com:22", "*.github.com", "POST api.github.com/graphql", "api.github.com/repos",
			"POST github.com/*/*/git-receive-pack", "PUT gitlab.com", "git.corp.example:*", "*.corp.example", "192.0.2.7", "@github",
		},
		"": {
			"GET api.github.com", "POST github.com/*/*/git-upload-pack", "GET *.githubusercontent.com", "notgithub.com",
			"*.example.com", "wiki.corp.example", "GET 192.0.2.8", "bucket.s3.amazonaws.com", "@example",
		},
	} {
		for _, rule := range rules {
			network := api.Network{Allow: []string{rule}}
			wantVerdict(t, api.CreateRequest{Network: network}, want)
			wantVerdict(t, api.CreateRequest{Setup: &api.Setup{Network: network}}, want)
		}
	}
}

func TestSecretsSharesAndTiers(t *testing.T) {
	granted := func(grant api.SecretGrant) api.Network { return api.Network{Secrets: []api.SecretGrant{grant}} }
	for want, requests := range map[string][]api.CreateRequest{
		"plain variable": {{Env: []api.Text{"API_KEY=made-up-other"}}, {Env: []api.Text{"NOTE=see made-up-job-value"}}, {Env: []api.Text{"X=made-up-model-value"}}},
		"variable GH":    {{Agent: &api.Agent{Env: []api.Text{"GH=made-up-other"}}}},
		"set-up's":       {{Setup: &api.Setup{Command: "login made-up-job-value"}}},
		"write access": {
			{Network: granted(api.SecretGrant{Name: "GH"})},
			{Network: granted(api.SecretGrant{Name: "X", Inline: &api.SecretSpec{Hosts: []string{"gitlab.com"}}})},
		},
		"writable":      {{Shares: []api.Share{{Source: "/data", Writable: true}}}, {Volumes: []api.VolumeMount{{Name: "cache"}}}},
		"tier":          {{Isolation: api.ProcessTier}, {Isolation: api.ContainerTier}},
		"--expose-keys": {{Network: api.Network{ExposeKeys: true}}},
		"": {
			{Isolation: api.MicroVMTier}, {Env: []api.Text{"REGION=made-up-region"}}, {Shares: []api.Share{{Source: "/data"}}},
			{Agent: &api.Agent{Env: []api.Text{"API_KEY=paddock-placeholder-x"}}},
			{Env: []api.Text{"LLM=made-up-model-value"}, Network: granted(api.SecretGrant{Name: "LLM"})},
		},
	} {
		for _, request := range requests {
			wantVerdict(t, request, want)
		}
	}
	inArguments := around
	inArguments.Argv = []string{"agent", "--key=made-up-job-value"}
	if err := Check(api.CreateRequest{Isolation: api.GVisorTier}, inArguments); err == nil || strings.Contains(err.Error(), "made-up") {
		t.Errorf("a key in the arguments: got %v, want a refusal that does not repeat it", err)
	}
}

func TestWhatDependsOnTheMachine(t *testing.T) {
	if Check(api.CreateRequest{Isolation: api.MicroVMTier}, Surroundings{TierNote: "emulated"}) == nil {
		t.Error("an emulated machine passes")
	}
	private := api.CreateRequest{Isolation: api.GVisorTier, Network: api.Network{Allow: []string{"10.1.0.0/16"}}}
	if err := Check(private, Surroundings{CodeHosts: []string{"api.github.com", "10.2.0.1"}}); err != nil {
		t.Errorf("a private range with no code host in it: %v", err)
	}
}

func TestNoLinkOfTheCheckoutIsFollowed(t *testing.T) {
	top := t.TempDir()
	if err := cmp.Or(
		os.MkdirAll(top+"/app/.git", 0o700), os.Mkdir(top+"/app/sub", 0o700), os.Symlink(top, top+"/app/link"), os.Symlink("app", top+"/own"),
	); err != nil {
		t.Fatal(err)
	}
	for path, refused := range map[string]bool{
		"/app/link": true, "/app/link/new/out": true, "/own/link": true, "/app/sub/out": false, "/own/sub": false, "/out": false,
	} {
		for _, folder := range []string{"/app", "/app/sub", "/own"} {
			if err := CheckPath("share", top+path, top+folder); (err != nil) != refused {
				t.Errorf("%s from %s: got %v", path, folder, err)
			}
		}
	}
}
