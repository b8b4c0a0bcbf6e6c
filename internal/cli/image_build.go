package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/patternmatcher/ignorefile"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/project"
)

// buildFlags are those of `image build`.
type buildFlags struct {
	names, args        []string
	file, target, from string
	noCache            bool
	apt, npm, pip      []string
	devcontainer       bool
	localEnv           []string
	template           api.Template
	readyTimeout       time.Duration
	given              config.Settings
}

func (a *app) imageBuildCommand() *cobra.Command {
	var f buildFlags
	cmd := &cobra.Command{
		Use:   "build -t NAME [flags] [DIR]",
		Short: "Build an image from a Dockerfile, a devcontainer.json or lists of packages",
		Long: `Build an image from DIR's Dockerfile, or else its devcontainer.json, and print its digest.
With --from, or lists of packages and no DIR, it needs neither.

Each RUN happens in a sandbox, which reaches nothing but what --allow and --secret name.
With --start the image is saved running, and its sandboxes begin that way.`,
		Example: `  paddock image build -t app --allow @npm
  paddock image build -t tools --apt jq,ripgrep --npm typescript --pip ruff
  paddock image build -t web --start 'node server.js' --ready 'curl -f localhost:3000'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, interrupted := catchInterrupt(cmd.Context())
			image, err := a.build(ctx, &f, append(args, "")[0])
			if stopped := interrupted(); stopped != nil && err != nil {
				return stopped
			}
			return a.printImage(image, err)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&f.names, "tag", "t", nil, "call the image `NAME`")
	flags.StringVarP(&f.file, "file", "f", "", "read the Dockerfile or devcontainer.json at `PATH`")
	flags.StringArrayVar(&f.args, "build-arg", nil, "set an ARG: `NAME=value`, or NAME for this shell's value")
	flags.StringVar(&f.target, "target", "", "stop at the stage `NAME`")
	flags.BoolVar(&f.noCache, "no-cache", false, "do every step anew")
	flags.BoolVar(&f.devcontainer, "devcontainer", false, "use DIR's devcontainer.json, even beside a Dockerfile")
	flags.StringArrayVar(&f.localEnv, "local-env", nil, "let devcontainer.json read this shell's variable `NAME`")
	flags.StringVar(&f.from, "from", "", "start from `IMAGE`, with no Dockerfile (default for lists of packages: base)")
	flags.StringArrayVar(&f.apt, "apt", nil, "install Debian `PACKAGES`, with spaces or commas between")
	flags.StringArrayVar(&f.npm, "npm", nil, "install npm `PACKAGES` globally")
	flags.StringArrayVar(&f.pip, "pip", nil, "install Python `PACKAGES`")
	flags.StringVar(&f.template.Start, "start", "", "make a template, whose sandboxes begin with `COMMAND` running")
	flags.StringVar(&f.template.Ready, "ready", "", "save the template once `COMMAND` succeeds")
	flags.DurationVar(&f.readyTimeout, "ready-timeout", api.DefaultReadyTimeoutMS*time.Millisecond, "fail if it is not ready after `TIME`")
	for _, key := range []*config.Key{config.Allow, config.Deny, config.Secret, config.CPUs, config.Memory, config.Disk, config.PIDs} {
		flags.VarPF(&settingFlag{key, &f.given}, key.Name, key.Short, key.Usage)
	}
	return cmd
}

func (a *app) build(ctx context.Context, f *buildFlags, dir string) (*api.Image, error) {
	request, contextDir, err := a.buildRequest(f, dir)
	if err != nil {
		return nil, err
	}
	plan, err := a.client.PlanBuild(ctx, request)
	if err == nil {
		err = a.refreshSecrets(ctx, request.Network.Secrets)
	}
	for i := 0; err == nil && i < len(plan.Images); i++ {
		err = a.ensureImage(ctx, plan.Images[i])
	}
	if err == nil && plan.UsesContext {
		request.Context, err = a.uploadContext(ctx, contextDir, string(request.File))
	}
	if err != nil {
		return nil, err
	}
	log := &buildLog{app: a}
	defer log.end()
	return a.client.Build(ctx, request, log.show)
}

// buildRequest also returns the folder that is the context.
func (a *app) buildRequest(f *buildFlags, dir string) (request api.BuildRequest, contextDir string, err error) {
	if len(f.names) == 0 {
		return request, "", badUsage{api.Errorf(api.Invalid, "the image needs a name").WithHint("Add -t NAME.")}
	}
	request = api.BuildRequest{Names: f.names, From: f.from, NoCache: f.noCache, Limits: f.given.Limits(), Args: map[string]string{}}
	if contextDir, err = a.readRecipe(f, dir, &request); err != nil {
		return request, "", err
	}
	request.Target = cmp.Or(f.target, request.Target)
	for _, arg := range f.args {
		name, value, found := strings.Cut(arg, "=")
		if !found {
			value, found = os.LookupEnv(name)
		}
		if found {
			request.Args[name] = value
		} else {
			a.sayf("%s is not set here, so its ARG keeps the default", name)
		}
	}
	if f.template != (api.Template{}) {
		if f.readyTimeout < time.Millisecond {
			return request, "", badUsage{api.Errorf(api.Invalid, "--ready-timeout must be above zero")}
		}
		f.template.ReadyTimeoutMS, request.Template = f.readyTimeout.Milliseconds(), &f.template
	}
	settings, err := f.addPackages(&request)
	if err != nil {
		return request, "", err
	}
	request.Network.Secrets = settings.Grants()
	denials, err := userDenials()
	if err != nil {
		return request, "", err
	}
	return request, contextDir, a.addRules(&request.Network, append(denials, settings...))
}

// userDenials is all that a build takes from the configuration files.
func userDenials() (config.Settings, error) {
	files, err := loadConfig("")
	if err != nil {
		return nil, err
	}
	settings, err := files.Settings()
	return slices.DeleteFunc(settings, func(s config.Setting) bool { return s.Key != config.Deny }), err
}

// readRecipe finds what the build starts from, and returns the context's folder.
func (a *app) readRecipe(f *buildFlags, dir string, request *api.BuildRequest) (contextDir string, err error) {
	wantsFile := f.file != "" || dir != "" || f.devcontainer
	switch {
	case f.from != "" && wantsFile:
		return "", badUsage{api.Errorf(api.Invalid, "--from takes the place of a Dockerfile").WithHint("Leave out DIR, -f and --devcontainer.")}
	case !wantsFile && (f.from != "" || len(f.apt)+len(f.npm)+len(f.pip) > 0):
		return "", nil
	}
	dir = cmp.Or(dir, ".")
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", api.Errorf(api.Invalid, "%s is not a folder", dir).WithHint("Name the project's folder, and a Dockerfile elsewhere with -f.")
	}
	candidates := []string{".devcontainer/devcontainer.json", ".devcontainer.json"}
	if !f.devcontainer {
		candidates = slices.Insert(candidates, 0, "Dockerfile", "dockerfile", "Containerfile")
	}
	file := f.file
	if file == "" {
		if file, err = findRecipe(dir, candidates); err != nil {
			return "", err
		}
	}
	if f.devcontainer || strings.HasSuffix(file, ".json") {
		return a.readDevcontainer(file, dir, f.localEnv, request)
	}
	return dir, readDockerfile(file, request)
}

func findRecipe(dir string, candidates []string) (string, error) {
	for _, name := range candidates {
		file := filepath.Join(dir, name)
		if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
			return file, checkInside(dir, file)
		}
	}
	return "", api.Errorf(api.NotFound, "%s has none of %s", dir, strings.Join(candidates, ", ")).
		WithHint("Name the file with -f, or build without one: --from IMAGE, --apt, --npm or --pip.")
}

// checkInside keeps a project from choosing a file of the host, by a path or a link.
func checkInside(dir, file string) error {
	root, err := project.Resolve(dir)
	if err != nil {
		return err
	}
	real, err := filepath.Abs(file)
	if err == nil {
		real, err = filepath.EvalSymlinks(real)
	}
	if err != nil {
		return api.Errorf(api.Invalid, "cannot read %s: %w", file, errors.Unwrap(err))
	}
	if relative, err := filepath.Rel(root, real); err != nil || !filepath.IsLocal(relative) {
		return api.Errorf(api.Denied, "%s leads out of %s", file, root).WithHint("If that is meant, name the Dockerfile with -f, and its context as DIR.")
	}
	return nil
}

func readDockerfile(file string, request *api.BuildRequest) error {
	text, err := config.ReadText(file)
	request.File, request.Dockerfile = api.Text(file), api.Text(text)
	return err
}

func (a *app) uploadContext(ctx context.Context, dir, dockerfile string) (string, error) {
	ignore, err := readDockerignore(dockerfile+".dockerignore", filepath.Join(dir, ".dockerignore"))
	if err != nil {
		return "", err
	}
	options, err := projectOptions(&api.Workspace{Folder: api.Text(dir)})
	if err != nil {
		return "", err
	}
	bar := a.startProgress("Sending the context")
	defer bar.done()
	return project.UploadContext(ctx, a.client, options, ignore, project.Progress{Total: bar.setTotal, Sent: bar.add})
}

// readDockerignore reads the first of the files that exists.
func readDockerignore(files ...string) ([]string, error) {
	for _, file := range files {
		if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		text, err := config.ReadText(file)
		if err != nil {
			return nil, err
		}
		return ignorefile.ReadAll(strings.NewReader(text))
	}
	return nil, nil
}

func templateMark(image api.Image) string {
	if image.Template == nil {
		return "-"
	}
	return "yes"
}
