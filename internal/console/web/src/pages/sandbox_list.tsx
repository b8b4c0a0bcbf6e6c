import type { JSX } from 'preact'
import { useEffect, useMemo, useRef, useState } from 'preact/hooks'
import { count, nameOf, plain } from '../lib/format'
import { useKeys } from '../lib/hooks'
import { go } from '../lib/route'
import { forkTree } from '../lib/tree'
import type { Row } from '../lib/types'
import { StateDot } from '../ui/parts'

/** Only the rows in view are drawn, so all are this high. */
const rowHeight = 50
const spareRows = 5
const deepestIndent = 6

function summary(row: Row): string {
  const project = plain(row.folder ?? '')
    .split(/[/\\]/)
    .at(-1)
  return plain([row.state, row.team, row.agent, project || row.image].filter(Boolean).join(' · '))
}

export function SandboxList({ rows, selected, tab }: { rows: Row[]; selected?: string; tab: string }): JSX.Element {
  const [filter, setFilter] = useState('')
  const [scrolled, setScrolled] = useState(0)
  const search = useRef<HTMLInputElement>(null)
  const tree = useRef<HTMLDivElement>(null)
  const nodes = useMemo(() => forkTree(rows, filter), [rows, filter])
  const place = nodes.findIndex(({ row }) => row.id === selected)
  const first = Math.max(0, Math.floor(scrolled / rowHeight) - spareRows)
  const inView = nodes.slice(first, first + Math.ceil(screen.height / rowHeight) + 2 * spareRows)

  const latestPlace = useRef(place)
  latestPlace.current = place
  useEffect(() => {
    const list = tree.current
    if (!list || !selected || latestPlace.current < 0) return
    const top = latestPlace.current * rowHeight
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + rowHeight - list.clientHeight))
  }, [selected])

  const choose = (index: number) => {
    const node = nodes[Math.max(0, Math.min(nodes.length - 1, index))]
    if (node) go('sandboxes', node.row.id, tab)
  }
  useKeys({ '/': () => search.current?.select(), j: () => choose(place + 1), k: () => choose(place - 1) })
  const move = (event: KeyboardEvent) => {
    const to = { ArrowDown: place + 1, ArrowUp: place - 1, PageDown: place + 10, PageUp: place - 10, Home: 0, End: nodes.length }[event.key]
    if (to === undefined) return
    event.preventDefault()
    choose(to)
  }
  const leaveFilter = (event: KeyboardEvent) => {
    if (!['Enter', 'ArrowDown', 'Escape'].includes(event.key)) return
    if (event.key === 'Escape') setFilter('')
    else choose(0)
    tree.current?.focus()
  }
  const chooseClicked = (event: MouseEvent) => {
    const index = (event.target as Element).closest<HTMLElement>('[role=treeitem]')?.dataset.index
    if (index) choose(Number(index))
  }

  const running = rows.filter((row) => row.state === 'running').length
  return (
    <aside class="sidebar">
      <input
        ref={search}
        type="search"
        aria-label="Filter the sandboxes"
        placeholder="Filter by name, state, project…"
        value={filter}
        onInput={(event) => setFilter(event.currentTarget.value)}
        onKeyDown={leaveFilter}
      />
      <div
        ref={tree}
        class="tree"
        role="tree"
        tabIndex={0}
        aria-label="Sandboxes"
        aria-activedescendant={place < 0 ? undefined : `row-${selected}`}
        onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}
        onKeyDown={move}
        onClick={chooseClicked}
      >
        <div role="none" style={{ height: `${nodes.length * rowHeight}px`, paddingTop: `${first * rowHeight}px` }}>
          {inView.map(({ row, depth }, i) => (
            <div
              key={row.id}
              id={`row-${row.id}`}
              role="treeitem"
              tabIndex={-1}
              data-index={first + i}
              aria-level={depth + 1}
              aria-selected={row.id === selected}
              style={{ height: `${rowHeight}px`, '--depth': Math.min(depth, deepestIndent) }}
            >
              {depth > 0 && <span class="branch" />}
              <StateDot state={row.state} />
              <span class="names">
                <strong>{nameOf(row)}</strong>
                <small>{summary(row)}</small>
              </span>
            </div>
          ))}
        </div>
        {!nodes.length && filter && <p class="waiting">Nothing matches.</p>}
      </div>
      <footer>
        {filter && `${nodes.length.toLocaleString('en')} of `}
        {rows.length === 1 ? count(1, 'sandbox') : `${rows.length.toLocaleString('en')} sandboxes`} · {running.toLocaleString('en')} running
      </footer>
    </aside>
  )
}
