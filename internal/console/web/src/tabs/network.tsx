import type { JSX } from 'preact'
import { useRef, useState } from 'preact/hooks'
import { call, sandboxPath } from '../lib/api'
import { bytes, clock, count, plain } from '../lib/format'
import { useAction } from '../lib/hooks'
import { isAllowedNow, type NetLog } from '../lib/netlog'
import type { Blocked, NetEvent } from '../lib/types'
import type { SandboxProps } from '../pages/sandbox_actions'
import { Button, Empty, Problem, usePaged, Waiting } from '../ui/parts'
import { type Column, Table } from '../ui/table'

type RuleChange = Partial<Record<'allow' | 'deny' | 'remove_allow' | 'remove_deny', string[]>>

const changeRules = ({ sandbox, onChange }: SandboxProps, change: RuleChange): Promise<void> =>
  call('PATCH', sandboxPath(sandbox.id, '/network'), change).then(onChange)

const destination = ({ method, host, port, path }: Blocked | NetEvent): string =>
  plain(`${method ? `${method} ` : ''}${host}${port ? `:${port}` : ''}${path ?? ''}`)

function outcome(event: NetEvent): string {
  if (event.kind === 'dropped') return `${event.dropped ?? 'some'} entries are missing: ${event.reason}`
  if (event.verdict === 'deny') return event.reason
  const traffic = event.kind === 'close' && `${bytes(event.bytes_received ?? 0)} in, ${bytes(event.bytes_sent ?? 0)} out`
  const secrets = event.secrets && `used ${event.secrets.join(', ')}`
  return [event.status, traffic, secrets, event.error].filter(Boolean).join(' · ') || event.reason
}

const columns: Column<NetEvent>[] = [
  { title: 'Time', kind: 'narrow', cell: (event) => <span class="muted">{clock(event.time)}</span> },
  {
    title: 'Verdict',
    kind: 'narrow',
    cell: (event) => (event.verdict === 'allow' ? <span class="tag good">allowed</span> : <span class="tag bad">blocked</span>),
  },
  { title: 'Kind', kind: 'narrow', cell: (event) => event.kind },
  { title: 'Destination', cell: (event) => <span class="mono">{destination(event)}</span> },
  { title: 'Detail', cell: (event) => <span class="muted">{plain(outcome(event))}</span> },
]

export function Network({ log, ...props }: SandboxProps & { log: NetLog }): JSX.Element {
  const [onlyBlocked, setOnlyBlocked] = useState(false)
  const events = log.events.filter((event) => !onlyBlocked || event.verdict === 'deny')
  return (
    <>
      <Problem failure={log.failure} />
      {!!log.blocked?.length && <BlockedList {...props} blocked={log.blocked} />}
      <Rules {...props} />
      <div class="row spread">
        <h2>Log</h2>
        <label class="choice">
          <input type="checkbox" checked={onlyBlocked} onChange={() => setOnlyBlocked(!onlyBlocked)} /> Only blocked
        </label>
      </div>
      {events.length > 0 && <Table label="Network log" items={events} columns={columns} keyOf={(event) => event.serial} />}
      {!log.blocked && <Waiting />}
      {log.blocked && !events.length && (
        <Empty title={onlyBlocked ? 'Nothing was blocked of late' : 'No traffic yet'}>
          <p>Each lookup, connection and inspected request appears here as it happens.</p>
        </Empty>
      )}
    </>
  )
}

const keyOf = (blocked: Blocked): string => `${destination(blocked)} ${blocked.reason}`

export function BlockedList({ blocked, ...props }: SandboxProps & { blocked: Blocked[] }): JSX.Element {
  const action = useAction()
  // A guest chooses what is listed, and when. It must not slip another host under a pointer that is about to click.
  const [held, hold] = useState<Blocked[]>()
  const { shown, more } = usePaged(held ?? blocked, 6)
  return (
    <section class="card blocked" aria-label="Blocked requests" onPointerEnter={() => hold(blocked)} onPointerLeave={() => hold(undefined)}>
      <ul>
        {shown.map((item) => (
          <li key={keyOf(item)}>
            <span class="tag bad">blocked</span>
            <span class="names">
              <strong class="mono">{destination(item)}</strong>
              <small>
                {count(item.count, 'time')} · {plain(item.reason)}
              </small>
            </span>
            {item.fix && (
              <Button
                blocked={action.busy || isAllowedNow(item, props.sandbox)}
                onClick={() => action.run(() => changeRules(props, { allow: [item.fix ?? ''] }))}
              >
                {isAllowedNow(item, props.sandbox) ? 'Allowed now' : `Allow ${plain(item.fix)}`}
              </Button>
            )}
          </li>
        ))}
      </ul>
      {more}
      <Problem failure={action.failure} dismiss={action.dismiss} />
    </section>
  )
}

function Rules(props: SandboxProps): JSX.Element {
  const action = useAction()
  const field = useRef<HTMLInputElement>(null)
  const { allow = [], deny = [] } = props.sandbox.network
  const add = (list: 'allow' | 'deny') => {
    const input = field.current
    if (input?.reportValidity()) action.run(() => changeRules(props, { [list]: [input.value] }).then(() => input.form?.reset()))
  }
  const submit = (event: Event) => {
    event.preventDefault()
    add('allow')
  }
  const chips = (list: 'allow' | 'deny', rules: string[]) =>
    rules.map((rule) => (
      <li key={`${list} ${rule}`} class={`tag ${list === 'allow' ? 'good' : 'bad'}`}>
        {list} <span class="mono">{plain(rule)}</span>
        <Button
          tone="quiet"
          label={`Remove ${list} ${plain(rule)}`}
          onClick={() => action.run(() => changeRules(props, { [`remove_${list}`]: [rule] }))}
        >
          ×
        </Button>
      </li>
    ))
  return (
    <>
      <div class="row spread">
        <h2>Rules</h2>
        <form class="row" onSubmit={submit}>
          <input ref={field} type="text" aria-label="A new rule" placeholder="host, *.suffix or @preset" autocomplete="off" required />
          <button type="submit">Allow</button>
          <Button onClick={() => add('deny')}>Deny</Button>
        </form>
      </div>
      <Problem failure={action.failure} dismiss={action.dismiss} />
      <ul class="row chips" aria-label="Rules">
        {chips('deny', deny)}
        {chips('allow', allow)}
        {!allow.length && !deny.length && <li class="muted">None yet. Everything is blocked, but for the hosts of its secrets.</li>}
      </ul>
    </>
  )
}
