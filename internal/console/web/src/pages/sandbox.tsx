import type { JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { sandboxPath } from '../lib/api'
import { age, nameOf, plain } from '../lib/format'
import { useGet, useKeys } from '../lib/hooks'
import { undecided, useNetLog } from '../lib/netlog'
import { go, href } from '../lib/route'
import type { Row, Sandbox } from '../lib/types'
import { Changes } from '../tabs/changes'
import { Files } from '../tabs/files'
import { Network } from '../tabs/network'
import { Overview } from '../tabs/overview'
import { Preview } from '../tabs/preview'
import { Screen } from '../tabs/screen'
import { Terminals } from '../tabs/terminal'
import { Empty, Problem, StateDot, Waiting } from '../ui/parts'
import { SandboxActions } from './sandbox_actions'

const tabs = {
  overview: 'Overview',
  terminal: 'Terminal',
  files: 'Files',
  changes: 'Changes',
  network: 'Network',
  preview: 'Preview',
  screen: 'Screen',
}

interface Props {
  id: string
  tab: string
  rows: Row[]
  onChange: () => void
}

export function SandboxView({ id, tab, rows, onChange }: Props): JSX.Element {
  const { data: sandbox, failure, reload } = useGet<Sandbox>(sandboxPath(id), 1000)
  if (failure?.kind === 'not_found') {
    return (
      <Empty title="This sandbox is gone">
        <p>
          It has been removed. <a href={href('usage', id)}>See what it used</a>, or choose another.
        </p>
      </Empty>
    )
  }
  const changed = () => {
    reload()
    onChange()
  }
  return (
    <>
      {failure?.kind !== 'unreachable' && <Problem failure={failure} retry={reload} />}
      {sandbox ? <Loaded sandbox={sandbox} tab={Object.hasOwn(tabs, tab) ? tab : 'overview'} rows={rows} onChange={changed} /> : <Waiting />}
    </>
  )
}

function Loaded({ sandbox, tab, rows, onChange }: Omit<Props, 'id'> & { sandbox: Sandbox }): JSX.Element {
  const { id } = sandbox
  const log = useNetLog(id)
  // Counting an archived sandbox's changes would fetch it from its bucket.
  const hasCopy = sandbox.workspace?.base && sandbox.state !== 'archived'
  const changed = useGet<number>(hasCopy ? sandboxPath(id, '/changes') : undefined, 4000)
  const isDesktop = useGet<boolean>(sandbox.image_digest && `/images/${sandbox.image_digest}/desktop`).data
  // A shell lasts while the other tabs are looked at.
  const [hadTerminal, setHadTerminal] = useState(false)
  useEffect(() => setHadTerminal((had) => had || tab === 'terminal'), [tab])

  const shown = Object.entries(tabs).filter(([name]) => name !== 'screen' || isDesktop || tab === name)
  useKeys(Object.fromEntries(shown.map(([name], i) => [i + 1, () => go('sandboxes', id, name)])))
  const counts: Record<string, number | undefined> = { changes: changed.data, network: undecided(log, sandbox).length }
  const shared = { sandbox, onChange }
  return (
    <>
      <header class="heading">
        <div>
          <h1>
            {nameOf(sandbox)}
            <span class="state" aria-live="polite">
              <StateDot state={sandbox.state} />
              {sandbox.state}
            </span>
          </h1>
          <p class="muted">
            {plain([sandbox.name && id, sandbox.image, sandbox.isolation, `made ${age(sandbox.created_at)}`].filter(Boolean).join(' · '))}
          </p>
        </div>
        <SandboxActions {...shared} changed={changed.data} />
      </header>
      <nav class="tabs" aria-label="Views of this sandbox">
        {shown.map(([name, title]) => (
          <a key={name} href={href('sandboxes', id, name)} aria-current={name === tab ? 'page' : undefined}>
            {title}
            {!!counts[name] && <span class={`count ${name}`}>{counts[name]}</span>}
          </a>
        ))}
      </nav>
      <div class="panel" hidden={tab !== 'terminal'}>
        {hadTerminal && <Terminals {...shared} />}
      </div>
      <div class="panel" key={tab} hidden={tab === 'terminal'}>
        {tab === 'overview' && <Overview {...shared} rows={rows} log={log} changed={changed.data} />}
        {tab === 'files' && <Files {...shared} />}
        {tab === 'changes' && <Changes {...shared} changed={changed} />}
        {tab === 'network' && <Network {...shared} log={log} />}
        {tab === 'preview' && <Preview {...shared} />}
        {tab === 'screen' && <Screen {...shared} />}
      </div>
    </>
  )
}
