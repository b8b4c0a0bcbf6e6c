import type { ComponentChildren, JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import { get, sandboxPath } from '../lib/api'
import { bytes, count, dateAndTime, duration, nameOf, plain } from '../lib/format'
import { useGet, useLoad } from '../lib/hooks'
import { type NetLog, undecided } from '../lib/netlog'
import { href } from '../lib/route'
import type { Row, Sample, Sandbox, UsageReport } from '../lib/types'
import type { SandboxProps } from '../pages/sandbox_actions'
import { Totals } from '../pages/usage'
import { Note, Problem, sentence } from '../ui/parts'
import { Plot } from '../ui/plot'
import { BlockedList } from './network'

const keptSamples = 360
const blockedShown = 3

function sampleLoader(id: string): () => Promise<Sample[]> {
  let samples: Sample[] = []
  return async () => {
    const known = samples
    const since = known.at(-1)?.time
    const added = await get<Sample[] | null>(sandboxPath(id, `/samples?since=${encodeURIComponent(since ?? '')}`))
    samples = [...known, ...(added ?? []).filter(({ time }) => time !== since)].slice(-keptSamples)
    return samples
  }
}

export function Overview({ sandbox, onChange, rows, log, changed }: SandboxProps & { rows: Row[]; log: NetLog; changed?: number }): JSX.Element {
  const { id } = sandbox
  const plots = useLoad(
    useMemo(() => sampleLoader(id), [id]),
    1500,
  )
  const usage = useGet<UsageReport>(`/usage?sandbox=${id}`, 3000)
  const samples = plots.data ?? []
  const blocked = undecided(log, sandbox)
  return (
    <>
      {[sandbox.reason, sandbox.notice].filter(Boolean).map((text = '') => (
        <Note key={text} tone={sandbox.state === 'crashed' ? 'warn' : 'calm'}>
          <p>{plain(sentence(text))}</p>
        </Note>
      ))}
      {blocked.length > 0 && <BlockedList sandbox={sandbox} onChange={onChange} blocked={blocked.slice(0, blockedShown)} />}
      {!!changed && (
        <Note>
          <p>It has {count(changed, 'changed file')} that you have not applied.</p>
          <a href={href('sandboxes', id, 'changes')}>Review the changes</a>
        </Note>
      )}
      {plots.failure?.kind !== 'unreachable' && <Problem failure={plots.failure} />}
      <div class="plots">
        <Plot title="CPU" samples={samples} series={[{ value: (s) => s.cpus }]} format={(n) => `${Math.round(n * 100)}%`} floor={0.2} />
        <Plot title="Memory" samples={samples} series={[{ value: (s) => s.memory_bytes }]} format={bytes} floor={128 << 20} />
        <Plot
          title="Traffic"
          samples={samples}
          series={[
            { name: 'in', value: (s) => s.received_bytes_per_second },
            { name: 'out', value: (s) => s.sent_bytes_per_second },
          ]}
          format={(n) => `${bytes(n)}/s`}
          floor={16 << 10}
        />
      </div>
      <div class="row spread">
        <h2>Used so far</h2>
        <a href={href('usage', id)}>What it would cost elsewhere</a>
      </div>
      {usage.data && <Totals report={usage.data} />}
      <h2>Details</h2>
      <dl class="facts">
        {facts(sandbox, rows).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{typeof value === 'string' ? plain(value) : value}</dd>
              </div>
            ),
        )}
      </dl>
    </>
  )
}

function facts(sandbox: Sandbox, rows: Row[]): [string, ComponentChildren][] {
  const { workspace, limits, network, parent } = sandbox
  const parentRow = rows.find((row) => row.id === parent)
  const parentLink = parentRow && <a href={href('sandboxes', parentRow.id)}>{nameOf(parentRow)}</a>
  const sizes = [
    limits.cpus && count(limits.cpus, 'CPU'),
    limits.memory_bytes && `${bytes(limits.memory_bytes)} of memory`,
    limits.disk_bytes && `${bytes(limits.disk_bytes)} of disk`,
  ]
  return [
    ['Workspace', workspace && `${workspace.base ? 'A copy of' : 'The live folder'} ${plain(workspace.folder) || 'an imported folder'}`],
    ['Fork of', parentLink ?? parent],
    ['Limits', sizes.filter(Boolean).join(', ')],
    ['May reach', network.allow?.join(', ') || (network.secrets?.length ? "Only its secrets' hosts" : 'Nothing')],
    ['Secrets', network.secrets?.map(({ name }) => name).join(', ')],
    ['When idle', sandbox.idle_ms > 0 ? `Pauses after ${duration(sandbox.idle_ms / 1000)}` : 'Goes on running'],
    [sandbox.on_timeout === 'pause' ? 'Pauses' : 'Stops', sandbox.expires_at && dateAndTime(sandbox.expires_at)],
    ['Team', sandbox.team],
    ['Agent', sandbox.agent],
    [
      'Labels',
      Object.entries(sandbox.labels ?? {})
        .map((pair) => pair.join('='))
        .join(', '),
    ],
  ]
}
