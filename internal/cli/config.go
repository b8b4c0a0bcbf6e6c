package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// configReport is what the config commands print as JSON.
type configReport struct {
	UserFile api.Text        `json:"user_file"`
	Projects []projectReport `json:"projects"`
	Settings []settingReport `json:"settings"`
}

type projectReport struct {
	File     api.Text `json:"file"`
	Approved bool     `json:"approved"`
	Requests []string `json:"requests"`
}

type settingReport struct {
	Key   string   `json:"key"`
	Value api.Text `json:"value"`
	File  api.Text `json:"file"`
	Line  int      `json:"line"`
}

func (a *app) configCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Show the settings from paddock.toml, and approve a project's",
		Long: `A paddock.toml holds defaults for the flags of run and create. Yours is trusted.
A project's is not: what it says to widen a sandbox's access needs your approval,
once, and again whenever those settings change.`,
		Example: `  echo 'memory = "1G"' > paddock.toml
  paddock config show`,
	}
	add := func(name, short string, act func(*config.Config) error) {
		cmd.AddCommand(&cobra.Command{
			Use: name, Short: short, Args: cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error {
				files, err := loadConfig(".")
				if err != nil {
					return err
				}
				if err := act(files); err != nil || !a.json {
					return err
				}
				return a.printJSON(reportConfig(files))
			},
		})
	}
	add("show", "Show this folder's settings, and where each comes from", a.showConfig)
	add("approve", "Approve what this project's paddock.toml asks for", a.approveConfig)
	add("revoke", "Withdraw the approval of this project's paddock.toml", a.revokeConfig)
	return cmd
}

func (a *app) showConfig(files *config.Config) error {
	if a.json {
		return nil
	}
	var rows [][]string
	for _, setting := range files.Proposed() {
		rows = append(rows, []string{fmt.Sprintf("%s = %q", setting.Key.Name, setting.Value), "# " + setting.Source()})
	}
	if len(rows) == 0 {
		a.sayf("nothing is set. Settings go in %s, or in a project's %s.", files.UserFile, config.FileName)
	}
	if err := a.printColumns(rows); err != nil {
		return err
	}
	if _, pending := files.Settings(); pending != nil {
		a.report(pending)
	}
	return nil
}

func (a *app) approveConfig(files *config.Config) error {
	if len(files.Projects) == 0 {
		return api.Errorf(api.NotFound, "this project has no %s", config.FileName).WithHint("Run this in the project's folder.")
	}
	for _, project := range files.Projects {
		if len(project.Requests) == 0 {
			a.sayf("nothing in %s needs approval", project.File)
			continue
		}
		if err := project.Approve(); err != nil {
			return err
		}
		a.sayf("approved in %s:\n  %s", project.File, strings.Join(project.Requests, "\n  "))
	}
	return nil
}

func (a *app) revokeConfig(files *config.Config) error {
	if len(files.Projects) == 0 {
		return api.Errorf(api.NotFound, "this project has no %s", config.FileName).WithHint("Run this in the project's folder.")
	}
	for _, project := range files.Projects {
		if err := project.Revoke(); err != nil {
			return err
		}
		a.sayf("%s has no approval now", project.File)
	}
	return nil
}

func reportConfig(files *config.Config) configReport {
	report := configReport{UserFile: api.Text(files.UserFile), Projects: []projectReport{}, Settings: []settingReport{}}
	for _, p := range files.Projects {
		report.Projects = append(report.Projects, projectReport{api.Text(p.File), p.Approved(), append([]string{}, p.Requests...)})
	}
	for _, s := range files.Proposed() {
		report.Settings = append(report.Settings, settingReport{s.Key.Name, api.Text(s.Value), api.Text(s.File), s.Line})
	}
	return report
}
