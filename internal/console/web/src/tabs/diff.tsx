import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { bytes, count, plain } from '../lib/format'
import type { Change, Diff } from '../lib/types'
import { usePaged } from '../ui/parts'

interface Line {
  key: number
  kind: 'hunk' | 'added' | 'deleted' | 'same'
  text: string
  before?: number
  after?: number
}

function numbered(lines: string[]): Line[] {
  let before = 0
  let after = 0
  return lines.map((text, key): Line => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text)
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])]
    if (text[0] === '+') return { key, kind: 'added', text, after: after++ }
    if (text[0] === '-') return { key, kind: 'deleted', text, before: before++ }
    return text[0] === ' ' ? { key, kind: 'same', text, before: before++, after: after++ } : { key, kind: 'hunk', text }
  })
}

/** Says what the lines cannot. */
function remarks(change: Change): string[] {
  const type = change.new?.type
  const becomes =
    type !== (change.old?.type ?? 'file') && type && { file: 'now a plain file', executable: 'executable', link: 'a symbolic link' }[type]
  const binary = change.binary && `not shown as text, ${bytes((change.new ?? change.old)?.size ?? 0)}`
  return [change.old_path && `was ${plain(change.old_path)}`, becomes, binary].filter((remark): remark is string => !!remark)
}

interface Props {
  change: Change
  diff: Diff
  openAtFirst: boolean
  chosen: boolean
  onToggle: () => void
}

export function FileDiff({ change, diff, openAtFirst, chosen, onToggle }: Props): JSX.Element {
  const [open, setOpen] = useState(openAtFirst)
  const path = plain(change.path)
  // The page is drawn again each second, and the lines need not be.
  const lines = useMemo(() => <Lines diff={diff} />, [diff])
  return (
    <section class="card file" aria-label={path}>
      <header>
        <input type="checkbox" aria-label={`Apply ${path}`} checked={chosen} onChange={onToggle} />
        <button type="button" class="fold mono" aria-expanded={open} onClick={() => setOpen(!open)}>
          {path}
        </button>
        {change.warning && <span class="tag warn">could run on the host</span>}
        <span class="muted">{[change.status, ...remarks(change)].join(' · ')}</span>
        {!!change.lines_added && <span class="added">+{change.lines_added}</span>}
        {!!change.lines_deleted && <span class="deleted">−{change.lines_deleted}</span>}
      </header>
      {open && lines}
    </section>
  )
}

function Lines({ diff }: { diff: Diff }): JSX.Element {
  const { shown, more } = usePaged(numbered(diff.lines), 1000)
  return (
    <>
      <div class="lines">
        {shown.map(({ key, kind, text, before, after }) => (
          <div key={key} class={kind} data-before={before} data-after={after}>
            <span>{text}</span>
          </div>
        ))}
      </div>
      {more}
      {diff.omitted && (
        <p class="more">
          Too long for this page: {count(diff.omitted, 'more line')}. <code>paddock diff</code> shows all.
        </p>
      )}
    </>
  )
}
