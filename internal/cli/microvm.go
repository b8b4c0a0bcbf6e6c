package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

func (a *app) microvmCommand() *cobra.Command {
	var deb string
	prepare := &cobra.Command{
		Use:   "prepare [flags]",
		Short: "Get the kernel, and try to boot it",
		Long: `Fetch Debian's kernel for virtual machines with this machine's apt, and unpack it among
Paddock's own files. It installs nothing, and needs no root. Run it again for Debian's updates:
sandboxes get the new kernel when they next boot.`,
		Example: "  paddock microvm prepare\n  paddock run --isolation microvm -- uname -r",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.prepareMicroVM(cmd, deb) },
	}
	prepare.Flags().StringVar(&deb, "deb", "", "take the kernel from this Debian package `FILE`")
	cmd := &cobra.Command{Use: "microvm", Short: "Set up the microvm tier on this machine"}
	cmd.AddCommand(prepare)
	return cmd
}

func (a *app) prepareMicroVM(cmd *cobra.Command, deb string) (err error) {
	var result struct {
		Kernel string   `json:"kernel"`
		Tier   api.Tier `json:"tier"`
	}
	progress := a.startProgress("Preparing the kernel")
	result.Kernel, err = prepareKernel(cmd, deb)
	if progress.done(); err != nil {
		return err
	}
	progress = a.startProgress("Booting it")
	result.Tier, err = a.client.Tier(cmd.Context(), api.MicroVMTier)
	if progress.done(); err != nil {
		return err
	}
	switch tier := result.Tier; {
	case !tier.Available:
		return api.Errorf(api.Unsupported, "kernel %s is in place, but the microvm tier is not available: %s", result.Kernel, tier.Problem).WithHint("%s", tier.Fix)
	case a.json:
		return a.printJSON(result)
	case tier.Note != "":
		a.sayf("the microvm tier is ready, with kernel %s (%s)", result.Kernel, tier.Note)
	default:
		a.sayf("the microvm tier is ready, with kernel %s", result.Kernel)
	}
	return nil
}

func prepareKernel(cmd *cobra.Command, deb string) (name string, err error) {
	dirs, err := paths.Default()
	if err == nil {
		err = os.MkdirAll(dirs.Data, 0o700)
	}
	if err != nil {
		return "", err
	}
	program, err := paths.Helper("paddock-vm")
	if err != nil {
		return "", err
	}
	helper := exec.CommandContext(cmd.Context(), program, "prepare", filepath.Join(dirs.Data, api.MicroVMTier), deb)
	helper.Stderr, helper.Cancel = os.Stderr, func() error { return helper.Process.Signal(os.Interrupt) }
	out, err := helper.Output()
	if failure := new(api.Error); err != nil && json.Unmarshal(out, failure) == nil {
		return "", failure
	}
	if err != nil {
		return "", err
	}
	err = json.Unmarshal(out, &name)
	return name, err
}
