import type { JSX } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import { asFailure, type Failure, sandboxPath } from '../lib/api'
import { plain } from '../lib/format'
import { useGet } from '../lib/hooks'
import type { Process } from '../lib/types'
import { Asleep, isAwake, type SandboxProps } from '../pages/sandbox_actions'
import { Button, Note, Problem } from '../ui/parts'
import type { Ending } from './xterm'

/** Gives the keyboard back to the page, from something that takes every key. */
export function leaveOnF6(event: KeyboardEvent): void {
  if (event.key !== 'F6') return
  event.preventDefault()
  event.stopPropagation()
  document.querySelector<HTMLElement>('.tabs [aria-current]')?.focus()
}

export function Terminals(props: SandboxProps): JSX.Element {
  // A shell waits out a pause, so it stays once it has begun.
  const begun = useRef(false)
  begun.current ||= isAwake(props.sandbox)
  return begun.current ? <Sessions {...props} /> : <Asleep {...props} to="open a terminal" />
}

function Sessions({ sandbox }: SandboxProps): JSX.Element {
  const [watched, watch] = useState('')
  const processes = useGet<Process[] | null>(isAwake(sandbox) ? sandboxPath(sandbox.id, '/processes') : undefined)
  const commands = processes.data?.filter((process) => process.argv?.length) ?? []
  return (
    <>
      <div class="row spread">
        <select
          aria-label="What the terminal shows"
          value={watched}
          onFocus={processes.reload}
          onChange={(event) => watch(event.currentTarget.value)}
        >
          <option value="">A shell of your own</option>
          {commands.map(({ id, argv, exit }) => (
            <option key={id} value={id}>
              Output of {argv?.map(plain).join(' ').slice(0, 70)}
              {exit && ' (ended)'}
            </option>
          ))}
        </select>
        <span class="muted">
          <code>F6</code> leaves the terminal
        </span>
      </div>
      <Session id={sandbox.id} hidden={!!watched} />
      {watched && <Session key={watched} id={sandbox.id} process={watched} />}
    </>
  )
}

function Session({ id, process = '', hidden }: { id: string; process?: string; hidden?: boolean }): JSX.Element {
  const box = useRef<HTMLDivElement>(null)
  const [ending, setEnding] = useState<{ status?: number; failure?: Failure }>()
  const [attempt, setAttempt] = useState({})
  useEffect(() => {
    const element = box.current
    if (!element || !attempt) return
    setEnding(undefined)
    const onEnd = ({ exit, error }: Ending) =>
      setEnding(exit ? { status: exit.status } : { failure: error ?? { kind: 'unavailable', message: 'the terminal has been cut off' } })
    const closing = import('./xterm').then(
      ({ openTerminal }) => openTerminal(element, sandboxPath(id, `/terminal?process=${encodeURIComponent(process)}`), !!process, onEnd),
      (error) => setEnding({ failure: asFailure(error) }),
    )
    return () => void closing.then((close) => close?.())
  }, [id, process, attempt])
  return (
    <div class="stack grow" hidden={hidden}>
      <Problem failure={ending?.failure} retry={() => setAttempt({})} />
      {ending?.status !== undefined && (
        <Note>
          <p>
            The {process ? 'command' : 'shell'} ended with status {ending.status}.
          </p>
          {!process && <Button onClick={() => setAttempt({})}>New shell</Button>}
        </Note>
      )}
      <div class="console-screen" data-takes-keys onKeyDownCapture={leaveOnF6}>
        <div ref={box} />
      </div>
    </div>
  )
}
