import type { ComponentChildren, JSX } from 'preact'
import { useId, useLayoutEffect, useRef } from 'preact/hooks'
import { useAction } from '../lib/hooks'
import { Button, Problem } from './parts'

interface Props {
  title: string
  /** The dialog closes once run has succeeded, unless that returns false. */
  confirm?: { label: string; danger?: boolean; blocked?: boolean; run: (form: FormData) => Promise<unknown> }
  onClose: () => void
  children: ComponentChildren
}

export function Dialog({ title, confirm, onClose, children }: Props): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null)
  const action = useAction()
  const titleID = useId()
  useLayoutEffect(() => dialog.current?.showModal(), [])
  const close = () => dialog.current?.close()
  const submit = (event: SubmitEvent) => {
    event.preventDefault()
    const form = new FormData(event.target as HTMLFormElement)
    if (confirm && !confirm.blocked) action.run(async () => (await confirm.run(form)) === false || close())
  }
  return (
    <dialog ref={dialog} aria-labelledby={titleID} onClose={onClose} onCancel={(event) => action.busy && event.preventDefault()}>
      <form onSubmit={submit}>
        <h2 id={titleID}>{title}</h2>
        <div class="stack body">{children}</div>
        <Problem failure={action.failure} />
        <div class="row end">
          <Button blocked={action.busy} onClick={close}>
            {confirm ? 'Cancel' : 'Close'}
          </Button>
          {confirm && (
            <button type="submit" class={confirm.danger ? 'danger' : 'primary'} aria-disabled={action.busy || confirm.blocked}>
              {action.busy ? 'Working…' : confirm.label}
            </button>
          )}
        </div>
      </form>
    </dialog>
  )
}
