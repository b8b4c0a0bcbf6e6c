import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { asFailure, call, sandboxPath } from '../lib/api'
import { count, nameOf, plain } from '../lib/format'
import { useAction } from '../lib/hooks'
import type { Sandbox } from '../lib/types'
import { Dialog } from '../ui/dialog'
import { Button, Empty, Note, Problem, sentence } from '../ui/parts'

export interface SandboxProps {
  sandbox: Sandbox
  /** Says that the sandbox should be read again at once. */
  onChange: () => void
}

export const isAwake = ({ state }: Sandbox): boolean => state === 'running' || state === 'frozen'

const isOff = ({ state }: Sandbox): boolean => state === 'stopped' || state === 'crashed'

const isChanging = ({ state }: Sandbox): boolean => state === 'starting' || state === 'moving' || state === 'removing'

/** Stands in for a view that needs a running guest. Looking must not undo a pause. */
export function Asleep({ sandbox, onChange, to }: SandboxProps & { to: string }): JSX.Element {
  const action = useAction()
  return (
    <Empty title={`This sandbox is ${sandbox.state}`}>
      {!isChanging(sandbox) && (
        <Button
          tone="primary"
          blocked={action.busy}
          onClick={() => action.run(() => call('POST', sandboxPath(sandbox.id, '/resume')).then(onChange))}
        >
          {isOff(sandbox) ? 'Start' : 'Wake'} it to {to}
        </Button>
      )}
      <Problem failure={action.failure} />
    </Empty>
  )
}

export function SandboxActions({ sandbox, onChange, changed }: SandboxProps & { changed?: number }): JSX.Element {
  const action = useAction()
  const [dialog, setDialog] = useState<'fork' | 'snapshot' | 'stop' | 'remove'>()
  const [saved, setSaved] = useState<string>()
  const name = nameOf(sandbox)
  const blocked = action.busy || isChanging(sandbox)
  const post = (what: string, body?: unknown) => call('POST', sandboxPath(sandbox.id, what), body).finally(onChange)
  const close = () => setDialog(undefined)
  const snapshot = async (form: FormData) => {
    await post('/snapshots', { name: form.get('name'), files_only: form.has('files_only') })
    setSaved(String(form.get('name')))
  }
  const filesOnly = (
    <label class="choice">
      <input type="checkbox" name="files_only" /> Only the files, without memory and processes
    </label>
  )
  return (
    <>
      <div class="row">
        <Button blocked={blocked} onClick={() => action.run(() => post(isAwake(sandbox) ? '/pause' : '/resume'))}>
          {isAwake(sandbox) ? 'Pause' : isOff(sandbox) ? 'Start' : 'Resume'}
        </Button>
        <Button blocked={blocked} onClick={() => setDialog('fork')}>
          Fork
        </Button>
        <Button blocked={blocked} onClick={() => setDialog('snapshot')}>
          Snapshot
        </Button>
        <Button blocked={blocked || isOff(sandbox)} onClick={() => setDialog('stop')}>
          Stop
        </Button>
        <Button blocked={action.busy} onClick={() => setDialog('remove')}>
          Remove
        </Button>
      </div>
      <Problem failure={action.failure} dismiss={action.dismiss} />
      {saved && (
        <Note tone="good">
          <p>
            Saved. Start from it with <code>paddock create --image {saved}</code>.
          </p>
          <Button onClick={() => setSaved(undefined)}>Dismiss</Button>
        </Note>
      )}
      {dialog === 'fork' && (
        <Dialog
          title={`Fork ${name}`}
          onClose={close}
          confirm={{ label: 'Fork', run: (form) => post('/fork', { count: Number(form.get('count')), files_only: form.has('files_only') }) }}
        >
          <label class="field">
            Copies
            <input type="number" name="count" min="1" max="100" defaultValue="1" required />
          </label>
          {filesOnly}
        </Dialog>
      )}
      {dialog === 'snapshot' && (
        <Dialog title={`Snapshot ${name}`} onClose={close} confirm={{ label: 'Save', run: snapshot }}>
          <label class="field">
            Name
            <input type="text" name="name" autocomplete="off" required />
          </label>
          {filesOnly}
        </Dialog>
      )}
      {dialog === 'stop' && (
        <Dialog title={`Stop ${name}?`} onClose={close} confirm={{ label: 'Stop', danger: true, run: () => post('/stop') }}>
          <p>Its processes end, and its files are kept. A pause would keep both.</p>
        </Dialog>
      )}
      {dialog === 'remove' && <RemoveDialog sandbox={sandbox} onChange={onChange} changed={changed} onClose={close} />}
    </>
  )
}

/** Forces the removal only once it has said that work would be lost. */
export function RemoveDialog({ sandbox, onChange, changed, onClose }: SandboxProps & { changed?: number; onClose: () => void }): JSX.Element {
  const [loss, setLoss] = useState(changed ? `It has ${count(changed, 'changed file')} that you have not applied.` : undefined)
  const remove = async () => {
    try {
      await call('DELETE', sandboxPath(sandbox.id, loss ? '?force=true' : ''))
    } catch (error) {
      if (loss || asFailure(error).kind !== 'conflict') throw error
      setLoss(sentence(asFailure(error).message))
      return false
    }
    onChange()
  }
  return (
    <Dialog
      title={`Remove ${nameOf(sandbox)}?`}
      onClose={onClose}
      confirm={{ label: loss ? 'Discard and remove' : 'Remove', danger: true, run: remove }}
    >
      <p>Its processes end, and its files are deleted. This cannot be undone.</p>
      {loss && (
        <Note tone="warn">
          <p>{plain(loss)}</p>
        </Note>
      )}
    </Dialog>
  )
}
