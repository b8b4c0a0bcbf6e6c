package cli

import (
	"context"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) imagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pull NAME",
		Short: "Fetch an image from a registry, and print its digest",
		Long: `Fetch an image from a registry, and print its digest. Logins come from Docker's
configuration file and credential helpers. The name base makes the built-in image anew.`,
		Example: "  paddock image pull python:3.13",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			origin, err := a.client.ImageOrigin(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.printImage(a.pull(cmd.Context(), api.PullRequest{Ref: args[0]}, origin))
		},
	}
}

// ensureImage pulls ahead of the daemon, which has neither the user's logins nor their terminal.
func (a *app) ensureImage(ctx context.Context, ref string) error {
	if ref == "" || ref == api.HostImage {
		return nil
	}
	origin, err := a.client.ImageOrigin(ctx, ref)
	if err != nil || origin.Present {
		return err
	}
	_, err = a.pull(ctx, api.PullRequest{Ref: ref, IfMissing: true}, origin)
	return err
}

func (a *app) pull(ctx context.Context, request api.PullRequest, origin *api.ImageOrigin) (*api.Image, error) {
	request.Auth = a.registryLogin(ctx, origin.Registry)
	steps := a.startSteps(request.Ref)
	defer steps.done()
	return a.client.PullImage(ctx, request, steps.show)
}

func (a *app) imagePushCommand() *cobra.Command {
	var from sourceFlag
	cmd := &cobra.Command{
		Use:   "push [flags] IMAGE [NAME]",
		Short: "Send an image or a sandbox's disk to a registry",
		Long:  "Send an image or a sandbox's disk to a registry, as NAME or else under its own name, and print its digest.",
		Example: `  paddock image push app registry.example.com/team/app:1.2
  paddock image push --sandbox dev registry.example.com/team/dev:today`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, request := cmd.Context(), api.PushRequest{ImageSource: from.source(args), Ref: args[len(args)-1]}
			origin, err := a.client.ImageOrigin(ctx, request.Ref)
			if err != nil {
				return err
			}
			request.Auth = a.registryLogin(ctx, origin.Registry)
			steps := a.startSteps(request.Ref)
			image, err := a.client.PushImage(ctx, request, steps.show)
			steps.done()
			return a.printImage(image, err)
		},
	}
	from.register(cmd, 1, 2)
	return cmd
}

// registryLogin returns nil if there is none. A broken helper must not keep public images out.
func (a *app) registryLogin(ctx context.Context, host string) *api.RegistryAuth {
	if host == "" {
		return nil
	}
	login, err := lookUpLogin(ctx, host)
	if err != nil {
		a.sayf("going on without a login for %s, since Docker's could not be read: %v", host, err)
		return nil
	}
	return &api.RegistryAuth{
		Registry: host, Username: login.Username, Password: login.Password,
		IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
	}
}

func lookUpLogin(ctx context.Context, host string) (*authn.AuthConfig, error) {
	registry, err := name.NewRegistry(host)
	if err != nil {
		return nil, err
	}
	found, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil {
		return nil, err
	}
	return authn.Authorization(ctx, found)
}

// steps shows a progress line for each step of the daemon's work on an image.
type steps struct {
	app           *app
	subject, step string
	bar           *progress
}

func (a *app) startSteps(subject string) *steps {
	return &steps{app: a, subject: subject, bar: a.startProgress(subject + ": Preparing")}
}

func (s *steps) show(now api.ImageProgress) {
	if now.Step != s.step {
		s.bar.done()
		s.step, s.bar = now.Step, s.app.startProgress(s.subject+": "+now.Step)
	}
	s.bar.setTotal(0, now.TotalBytes)
	s.bar.bytes.Store(now.Bytes)
}

func (s *steps) done() { s.bar.done() }
