import type { ComponentChildren, JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { Failure } from '../lib/api'
import { plainBlock } from '../lib/format'
import type { Loaded } from '../lib/hooks'
import type { State } from '../lib/types'

/** Shows a message in which `backticks` mark a command. */
export function Prose({ text }: { text: string }): JSX.Element {
  const parts = plainBlock(text).split('`')
  return <>{parts.map((part, i) => (i % 2 ? <code key={part}>{part}</code> : part))}</>
}

export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? '' : '.')

export function Problem({ failure, retry, dismiss }: { failure?: Failure; retry?: () => void; dismiss?: () => void }): JSX.Element | null {
  if (!failure) return null
  return (
    <div class="note bad" role="alert">
      <p>
        <strong>{plainBlock(sentence(failure.message))}</strong> <Prose text={failure.hint ?? ''} />
      </p>
      {retry && <Button onClick={retry}>Try again</Button>}
      {dismiss && <Button onClick={dismiss}>Dismiss</Button>}
    </div>
  )
}

export function Note({ tone = 'calm', children }: { tone?: 'calm' | 'warn' | 'good'; children: ComponentChildren }): JSX.Element {
  return (
    <div class={`note ${tone}`} role="status">
      {children}
    </div>
  )
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  )
}

export const Waiting = ({ text = 'Loading…' }: { text?: string }): JSX.Element => <p class="waiting">{text}</p>

interface AwaitProps<T> {
  loaded: Loaded<T>
  waiting?: string
  children: (data: T) => ComponentChildren
}

/** Shows what has loaded, or why nothing has. */
export function Await<T>({ loaded, waiting, children }: AwaitProps<T>): JSX.Element {
  return (
    <>
      <Problem failure={loaded.failure} retry={loaded.reload} />
      {loaded.data === undefined ? !loaded.failure && <Waiting text={waiting} /> : children(loaded.data)}
    </>
  )
}

interface ButtonProps {
  tone?: 'primary' | 'danger' | 'quiet'
  /** Unlike a disabled button, a blocked one keeps the keyboard's focus. */
  blocked?: boolean
  pressed?: boolean
  label?: string
  onClick: () => void
  children: ComponentChildren
}

export function Button({ tone, blocked, pressed, label, onClick, children }: ButtonProps): JSX.Element {
  return (
    <button type="button" class={tone} aria-disabled={blocked} aria-pressed={pressed} aria-label={label} onClick={() => blocked || onClick()}>
      {children}
    </button>
  )
}

export const StateDot = ({ state }: { state: State }): JSX.Element => <span class={`dot ${state}`} aria-hidden="true" />

/** Shows a long list a page at a time. */
export function usePaged<T>(items: T[], page: number): { shown: T[]; more: JSX.Element | null } {
  const [limit, setLimit] = useState(page)
  const more = (
    <p class="more">
      <Button onClick={() => setLimit(limit + Math.max(page, 100))}>Show more ({(items.length - limit).toLocaleString('en')} left)</Button>
    </p>
  )
  return { shown: items.slice(0, limit), more: items.length > limit ? more : null }
}
