import type { JSX } from 'preact'
import { useCallback, useRef, useState } from 'preact/hooks'
import { sandboxPath, send } from '../lib/api'
import { bytes, dateAndTime, plain, plainBlock } from '../lib/format'
import { useAction, useGet, useLoad } from '../lib/hooks'
import type { Entry } from '../lib/types'
import { Asleep, isAwake, type SandboxProps } from '../pages/sandbox_actions'
import { Await, Button, Empty, Problem } from '../ui/parts'
import { type Column, Table } from '../ui/table'

const shownBytes = 256 << 10

export function Files(props: SandboxProps): JSX.Element {
  const { sandbox } = props
  const [names, setNames] = useState(sandbox.workspace ? ['workspace'] : [])
  const [file, setFile] = useState<Entry>()
  const crumbs = useRef<HTMLElement>(null)
  if (!isAwake(sandbox)) return <Asleep {...props} to="see its files" />
  const show = (folder: string[], entry?: Entry) => {
    setNames(folder)
    setFile(entry)
    crumbs.current?.focus() // what had the focus is about to go
  }
  const folder = `/${names.join('/')}`
  return (
    <>
      <nav ref={crumbs} class="crumbs mono" aria-label="Path" tabIndex={-1}>
        {['/', ...names].map((name, depth) => (
          <Button key={names.slice(0, depth).join('/')} tone="quiet" onClick={() => show(names.slice(0, depth))}>
            {plain(name)}
            {depth > 0 && '/'}
          </Button>
        ))}
        {file && <strong>{plain(file.name)}</strong>}
      </nav>
      {file ? (
        <FileView id={sandbox.id} path={file.target ?? `/${[...names, file.name].join('/')}`} file={file} />
      ) : (
        <Folder
          key={folder}
          id={sandbox.id}
          path={folder}
          open={(entry) => (entry.type === 'folder' ? show([...names, entry.name]) : show(names, entry))}
        />
      )}
    </>
  )
}

function Folder({ id, path, open }: { id: string; path: string; open: (entry: Entry) => void }): JSX.Element {
  const listing = useGet<Entry[]>(sandboxPath(id, `/folder?path=${encodeURIComponent(path)}`))
  const columns: Column<Entry>[] = [
    {
      title: 'Name',
      cell: (entry) => (
        <>
          <button type="button" class={`entry mono ${entry.type}`} disabled={entry.type === 'other'} onClick={() => open(entry)}>
            {plain(entry.name)}
            {entry.type === 'folder' && '/'}
          </button>
          {entry.target && <span class="muted mono"> → {plain(entry.target)}</span>}
        </>
      ),
    },
    { title: 'Size', kind: 'number', cell: (entry) => entry.type === 'file' && !entry.target && bytes(entry.size) },
    { title: 'Changed', kind: 'number', cell: (entry) => <span class="muted">{dateAndTime(entry.modified)}</span> },
  ]
  return (
    <Await loaded={listing}>
      {(entries) =>
        entries.length ? (
          <Table label="Files" items={entries} columns={columns} keyOf={(entry) => entry.name} />
        ) : (
          <Empty title="This folder is empty" />
        )
      }
    </Await>
  )
}

function FileView({ id, path, file }: { id: string; path: string; file: Entry }): JSX.Element {
  const address = sandboxPath(id, `/file?path=${encodeURIComponent(path)}`)
  const head = useLoad(
    useCallback(async () => {
      const data = new Uint8Array(await (await send('GET', `${address}&head=${shownBytes}`)).arrayBuffer())
      return { size: data.length, text: data.includes(0) ? undefined : plainBlock(new TextDecoder().decode(data)) }
    }, [address]),
  )
  const action = useAction()
  const download = async () => {
    const link = document.createElement('a')
    link.href = URL.createObjectURL(await (await send('GET', address)).blob())
    link.download = plain(file.name)
    link.click()
    URL.revokeObjectURL(link.href)
  }
  return (
    <Await loaded={head}>
      {({ size, text }) => (
        <>
          <div class="row spread">
            <span class="muted">{size < shownBytes ? bytes(size) : `Only the first ${bytes(size)} are read`}</span>
            <div class="row">
              <Button onClick={head.reload}>Refresh</Button>
              <Button blocked={action.busy} onClick={() => action.run(download)}>
                Download
              </Button>
            </div>
          </div>
          <Problem failure={action.failure} />
          {text ? <pre class="card content">{text}</pre> : <Empty title={size ? 'This file is not text' : 'This file is empty'} />}
        </>
      )}
    </Await>
  )
}
