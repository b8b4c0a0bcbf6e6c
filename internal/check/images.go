package check

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	imageFolder   = "/srv"
	imageVariable = "CHECK_IMAGE"
)

// importImage adds an image that nothing but this trial has made, with word in a file and a variable.
func (t *trial) importImage(word string, more ...file) (name string, _ error) {
	name = mark + ":" + strings.ToLower(rand.Text())
	files := append(more, file{imageFolder[1:] + "/word", []byte(word)})
	t.later(func(ctx context.Context) error { return t.RemoveImage(ctx, name) })
	_, err := t.ImportImages(t.ctx, imageArchive(imageFolder, imageVariable+"="+word, files), name)
	return name, err
}

func (t *trial) image() error {
	word := rand.Text()
	program, err := t.program(imageFolder[1:] + "/" + probePath)
	if err != nil {
		return err
	}
	name, err := t.importImage(word, program)
	if err != nil {
		return err
	}
	sandbox, err := t.create(api.CreateRequest{Image: name})
	if declared, err := t.refused(api.CanUseImages, "any image but the host's", err); declared || err != nil {
		return err
	}
	text, _, err := t.try(sandbox.ID, "", probe("show", imageVariable, "word")...)
	if err != nil {
		return err
	}
	if text != word+" "+word {
		return brokenf("an imported image did not run with its own files, ENV and WORKDIR: %.200s", text)
	}
	t.measured("Yes: an OCI image made just now was imported, and ran with its own files, ENV and WORKDIR.")
	if t.options.Image == "" {
		return nil
	}
	return t.usersImage()
}

// usersImage puts the probe where any image lets its user write.
func (t *trial) usersImage() error {
	const folder = "/tmp"
	program, err := t.program(probePath)
	if err != nil {
		return err
	}
	sandbox, err := t.create(api.CreateRequest{Image: t.options.Image})
	if err == nil {
		_, err = t.WriteTar(t.ctx, sandbox.ID, api.ArchiveRequest{Path: folder}, pack(program))
	}
	if err == nil {
		_, err = t.run(sandbox.ID, "", folder+"/"+probePath, ProbeCommand, "allocate", "1")
	}
	if err != nil {
		return brokenf("%s does not run: %s", t.options.Image, err)
	}
	t.measured("%s started, and ran a program.", t.options.Image)
	return nil
}

func (t *trial) leave() error {
	word := rand.Text()
	name, err := t.importImage(word)
	if err != nil {
		return err
	}
	source, what := api.ImageSource{Image: name}, "An image"
	if t.tier.Has(api.CanUseImages) {
		sandbox, err := t.create(api.CreateRequest{Image: name})
		if err != nil {
			return err
		}
		word, source, what = rand.Text(), api.ImageSource{Sandbox: sandbox.ID}, "A sandbox, with what it had written,"
		if _, err := t.WriteTar(t.ctx, sandbox.ID, api.ArchiveRequest{Path: "/tmp"}, pack(file{"word", []byte(word)})); err != nil {
			return err
		}
	}
	archive, err := t.ExportImage(t.ctx, source)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := findInImage(archive, word); err != nil {
		return brokenf("an export is not a whole OCI image: %s", err)
	}
	t.measured("%s came out as an OCI image, whose digests hold.", what)
	return t.apis()
}

func (t *trial) apis() error {
	text, err := t.Schema(t.ctx)
	if err != nil {
		return err
	}
	var schema struct {
		OpenAPI string
		Paths   map[string]any
	}
	if json.Unmarshal(text, &schema) != nil || schema.OpenAPI == "" || schema.Paths["/v1/sandboxes"] == nil {
		return broken("the daemon does not describe its API in OpenAPI")
	}
	t.measured("The daemon describes its own API in OpenAPI %.10s, with %d paths.", schema.OpenAPI, len(schema.Paths))
	server, err := t.ServerStatus(t.ctx)
	if err != nil {
		return err
	}
	state := "`paddock serve`, which is not running, offers E2B's API"
	if server.Serving {
		state = fmt.Sprint("E2B's API is served at ", server.URL)
	}
	t.configured("%s, so code for its SDKs moves either way.", state)
	return nil
}
