package project

import (
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"
)

const maxFolderReaders = 4

// listing reads a folder once, for whoever asks first.
type listing func() ([]fs.FileInfo, error)

// readAhead lists, beside the walk, the folders in which git tracks files: the
// walk is all but sure to enter those. It goes on until stop is called.
func (p *Project) readAhead(top *repository) (stop func()) {
	if top == nil {
		return func() {}
	}
	p.listings = make(map[string]listing, len(top.folderOrder))
	queue := make(chan listing, len(top.folderOrder))
	for _, dir := range top.folderOrder {
		if !p.rules.exclude.Ignored(dir, true) {
			p.listings[dir] = sync.OnceValues(func() ([]fs.FileInfo, error) { return p.readFolder(dir) })
			queue <- p.listings[dir]
		}
	}
	close(queue)
	var stopped atomic.Bool
	var readers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxFolderReaders) {
		readers.Go(func() {
			for read := range queue {
				if !stopped.Load() {
					_, _ = read() // the walk gets the same answer
				}
			}
		})
	}
	return func() {
		stopped.Store(true)
		readers.Wait()
		p.listings = nil
	}
}

// listFolder is readFolder, with what was read ahead.
func (p *Project) listFolder(dir string) ([]fs.FileInfo, error) {
	if read := p.listings[dir]; read != nil {
		delete(p.listings, dir)
		return read()
	}
	return p.readFolder(dir)
}
