//go:build linux

package build

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/image/recipe"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	// keyVersion changes when the same step would give another layer.
	keyVersion = "1"
	// holderPrefix begins the name of a build, as the holder of a base and of its sandbox.
	holderPrefix = "build-"
	defaultPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// run is one build under way.
type run struct {
	*Builder
	*program
	request Request
	job     *Job
	images  *imagestore.Store
	name    string
	// contextDir is empty if the request has no context.
	contextDir string
	fresh      bool // the cache is not to be read
	built      map[origin]*state
	held       []*imagestore.Image
	tempDirs   []string
}

// state is a stage as far as it has come.
type state struct {
	// files is nil while there are none. Its own configuration may be any build's.
	files  *imagestore.Image
	config v1.Config
	args   variables
	// cacheScope is the request's.
	cacheScope string
	ownCmd     bool // this stage has had a CMD
}

func (s *state) sources() []layer.Source {
	if s.files == nil {
		return nil
	}
	return s.files.Sources()
}

func (s *state) layerDirs() []string {
	if s.files == nil {
		return nil
	}
	return s.files.LayerDirs()
}

// scope holds the variables that a step sees. ENV hides ARG.
func (s *state) scope() variables { return slices.Concat(s.args, variables(s.config.Env)) }

// key names the result of a step, by the layers below it and all else that it depends on.
func (s *state) key(input ...any) string {
	var layers []v1.Hash
	if s.files != nil {
		layers = s.files.Config.RootFS.DiffIDs
	}
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode([]any{keyVersion + s.cacheScope, layers, input}) // these are plain values
	return hex.EncodeToString(sum.Sum(nil))
}

func newRun(b *Builder, request Request, p *program, job *Job) *run {
	return &run{
		Builder: b, program: p, request: request, job: job, images: b.sandboxes.Images,
		name: holderPrefix + saved.NewID(), fresh: request.NoCache, built: map[origin]*state{},
	}
}

func (r *run) close() {
	for _, img := range r.held {
		img.Release()
	}
	err := r.sandboxes.Bases.Release(r.name)
	for _, dir := range r.tempDirs {
		err = errors.Join(err, layer.RemoveAll(dir))
	}
	if err != nil {
		slog.Error("clearing up after a build", "error", err)
	}
}

func (r *run) tempDir() (string, error) {
	dir, err := r.images.TempDir()
	if err == nil {
		r.tempDirs = append(r.tempDirs, dir)
	}
	return dir, err
}

func (r *run) build(ctx context.Context) (_ api.Image, err error) {
	if r.request.Context != "" {
		if r.contextDir, err = r.sandboxes.Bases.Hold(r.request.Context, r.name); err != nil {
			return api.Image{}, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.given)) {
		if !r.declared[name] {
			r.job.noticef("no ARG takes the build argument %s", name)
		}
	}
	result, err := r.stateOf(ctx, origin{stage: r.target})
	if err == nil {
		err = r.seal(ctx, result)
	}
	if err == nil {
		err = r.publish(ctx, result.files)
	}
	if err != nil {
		return api.Image{}, err
	}
	return r.images.Inspect(result.files.Digest)
}

// seal makes the state's image one that has its configuration.
func (r *run) seal(ctx context.Context, s *state) error {
	if t := r.request.Template; t != nil {
		text, err := json.Marshal(t)
		if err != nil {
			return err
		}
		put(&s.config.Labels, api.TemplateLabel, string(text))
	}
	key := s.key("image", s.config)
	if found, err := r.recall(s, key); found || err != nil {
		return err
	}
	if err := r.derive(ctx, s, "the settings of the build", nil); err != nil {
		return err
	}
	return r.images.Remember(s.files, key)
}

func (r *run) publish(ctx context.Context, img *imagestore.Image) error {
	// An image whose USER does not exist could never start.
	if _, err := img.Root(); err != nil {
		return err
	}
	request := api.CreateRequest{Name: r.name + "-start", Image: r.request.Names[0], Limits: r.request.Limits, Network: r.request.Network.Clone()}
	// Its memory is shared by sandboxes that may have no right to them.
	request.Network.Secrets = nil
	if template := img.Template(); template != nil {
		r.job.add(api.BuildEvent{Step: api.Text(strings.TrimSpace("--start " + template.Start))})
		if r.sandboxes.HasSavedTemplate(img.Digest) {
			r.job.add(api.BuildEvent{Cached: true})
		}
		defer r.reportBlocked(request.Name)
	}
	return r.sandboxes.Publish(ctx, img, request, r.request.Names)
}

// stateOf builds a stage or finds an image, once.
func (r *run) stateOf(ctx context.Context, from origin) (s *state, err error) {
	if s = r.built[from]; s != nil {
		return s, nil
	}
	if from.stage != nil {
		s, err = r.buildStage(ctx, from.stage)
	} else {
		s, err = r.fetch(ctx, from.image)
	}
	r.built[from] = s
	return s, err
}

// pullable writes the tag that a Dockerfile may leave out, and a pull on demand may not.
func (b *Builder) pullable(ref string) string {
	if strings.ContainsAny(ref, ":/") || b.sandboxes.Images.Has(ref) || recipe.Find(ref) != nil {
		return ref
	}
	return ref + ":latest"
}

func (r *run) fetch(ctx context.Context, ref string) (*state, error) {
	if ref == scratch {
		return &state{}, nil
	}
	if err := checkImageName(ref); err != nil {
		return nil, err
	}
	if _, err := r.sandboxes.InspectSnapshot(ref); err == nil {
		return nil, unsupported("building on a snapshot").WithHint("Make an image of a sandbox's disk with `paddock image tag --sandbox ID NAME`.")
	}
	img, err := r.sandboxes.PullImage(ctx, api.PullRequest{Ref: r.pullable(ref), IfMissing: true}, nil)
	if err != nil {
		return nil, err
	}
	r.held = append(r.held, img)
	return &state{files: img, config: img.Config.Config}, nil
}

func (r *run) buildStage(ctx context.Context, st *stage) (*state, error) {
	base, err := r.stateOf(ctx, st.from)
	switch {
	case err != nil && st.from.stage != nil:
		return nil, err
	case err != nil:
		return nil, st.fail(err)
	case len(base.config.OnBuild) > 0:
		return nil, st.fail(unsupported("an image with ONBUILD"))
	}
	// Other stages come first, so that the log shows each in one piece.
	for _, next := range st.steps {
		for _, name := range slices.Sorted(maps.Keys(next.origins)) {
			if _, err := r.stateOf(ctx, next.origins[name]); err != nil && next.origins[name].stage == nil {
				return nil, next.fail(err)
			} else if err != nil {
				return nil, err
			}
		}
	}
	r.job.add(api.BuildEvent{Step: api.Text(st.text)})
	s := &state{files: base.files, config: *base.config.DeepCopy(), args: base.args, cacheScope: r.request.CacheScope}
	if _, set := variables(s.config.Env).Get("PATH"); !set {
		s.config.Env = append(s.config.Env, "PATH="+defaultPath)
	}
	for _, next := range st.steps {
		r.job.add(api.BuildEvent{Step: api.Text(next.text)})
		r.fresh = r.fresh || next.noCache
		if err := errors.Join(ctx.Err(), r.apply(ctx, s, next)); err != nil {
			return nil, next.fail(err)
		}
	}
	return s, nil
}

// recall moves the state on to a result in the cache, if there is one.
func (r *run) recall(s *state, keys ...string) (found bool, err error) {
	if r.fresh {
		return false, nil
	}
	img, err := r.images.Recall(keys...)
	if img != nil {
		s.files, r.held = img, append(r.held, img)
	}
	return img != nil, err
}

// recallStep is recall, and says so in the log.
func (r *run) recallStep(s *state, keys ...string) (found bool, err error) {
	if found, err = r.recall(s, keys...); found {
		r.job.add(api.BuildEvent{Cached: true})
	}
	return found, err
}

// derive moves the state on by the layer that write, which may be nil, gives.
func (r *run) derive(ctx context.Context, s *state, createdBy string, write func(io.Writer) error) error {
	img, err := r.images.Derive(ctx, s.files, imagestore.Change{
		CreatedBy: createdBy, Layer: write, Edit: func(config *v1.Config) { *config = *s.config.DeepCopy() }, Step: true,
	})
	if err == nil {
		s.files, r.held = img, append(r.held, img)
	}
	return err
}

func put[V any](into *map[string]V, key string, value V) {
	if *into == nil {
		*into = map[string]V{}
	}
	(*into)[key] = value
}
