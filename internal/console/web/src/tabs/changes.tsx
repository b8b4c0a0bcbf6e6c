import type { JSX } from 'preact'
import { useCallback, useEffect, useState } from 'preact/hooks'
import { call, sandboxPath } from '../lib/api'
import { count, nameOf, plain } from '../lib/format'
import { type Loaded, useLoad } from '../lib/hooks'
import { href } from '../lib/route'
import type { ApplyReport, Change, Review } from '../lib/types'
import { RemoveDialog, type SandboxProps } from '../pages/sandbox_actions'
import { Await, Button, Empty, Note, usePaged } from '../ui/parts'
import { ApplyDialog, Hazards, PathList } from './apply'
import { FileDiff } from './diff'

type Props = SandboxProps & { changed: Loaded<number> }

/** Diffs are open at first until they come to this many lines. */
const openLines = 3000

export function Changes(props: Props): JSX.Element {
  const { workspace } = props.sandbox
  if (workspace?.base) return <Reviewer {...props} />
  return workspace ? (
    <Empty title="It works on the live folder">
      <p>
        Its changes are in {plain(workspace.folder)} already. See them with <code>git diff</code> there.
      </p>
    </Empty>
  ) : (
    <Empty title="It has no copy of a project">
      <p>
        Sandboxes from <code>paddock run</code> or <code>paddock create --workspace DIR</code> have one. The Files tab shows this one's files.
      </p>
    </Empty>
  )
}

function Reviewer(props: Props): JSX.Element {
  const { sandbox, changed } = props
  const review = useLoad(useCallback(() => call<Review>('POST', sandboxPath(sandbox.id, '/reviews')), [sandbox.id]))
  const [applied, setApplied] = useState<ApplyReport>()
  const reviewID = review.data?.id
  // A review that is left open expires.
  useEffect(() => () => reviewID && call('DELETE', `/reviews/${reviewID}`).catch(() => {}), [reviewID])
  useEffect(() => void (reviewID && changed.reload()), [reviewID, changed.reload])
  const refresh = review.reload
  const onApplied = (report: ApplyReport) => {
    setApplied(report)
    refresh()
  }
  return (
    <>
      {applied && (
        <Note tone="good">
          <p>
            {applied.files.length ? `Applied ${count(applied.files.length, 'change')} to ${plain(applied.folder)}.` : 'Your folder needed no change.'}
          </p>
          <a href={href('usage', sandbox.id)}>See what the run used</a>
        </Note>
      )}
      <Await loaded={review}>{(data) => <ReviewView key={data.id} {...props} review={data} refresh={refresh} onApplied={onApplied} />}</Await>
    </>
  )
}

interface ViewProps extends Props {
  review: Review
  refresh: () => void
  onApplied: (report: ApplyReport) => void
}

function ReviewView({ sandbox, onChange, review, refresh, onApplied }: ViewProps): JSX.Element {
  const files = review.files ?? []
  const [left, setLeft] = useState<ReadonlySet<Change>>(new Set())
  const [dialog, setDialog] = useState<'apply' | 'discard'>()
  const { shown, more } = usePaged(files, 100)
  const toggle = (change: Change) => setLeft(new Set(left.has(change) ? [...left].filter((other) => other !== change) : [...left, change]))
  const sum = (of: (change: Change) => number | undefined) => files.reduce((total, change) => total + (of(change) ?? 0), 0)
  const close = () => setDialog(undefined)
  let lines = 0
  return (
    <>
      {files.length > 0 && (
        <div class="row spread">
          <p>
            <strong>{count(files.length, 'changed file')}</strong> <span class="added">+{sum((change) => change.lines_added)}</span>{' '}
            <span class="deleted">−{sum((change) => change.lines_deleted)}</span>
          </p>
          <div class="row">
            <Button tone="quiet" onClick={() => setLeft(new Set(left.size ? [] : files))}>
              Choose {left.size ? 'all' : 'none'}
            </Button>
            <Button onClick={refresh}>Refresh</Button>
            <Button onClick={() => setDialog('discard')}>Discard…</Button>
            <Button tone="primary" blocked={left.size === files.length} onClick={() => setDialog('apply')}>
              Apply {count(files.length - left.size, 'file')}…
            </Button>
          </div>
        </div>
      )}
      <Remarks review={review} name={nameOf(sandbox)} />
      <Hazards warnings={files.flatMap(({ path, warning }) => (warning ? [{ path, warning }] : []))} />
      {shown.map((change, i) => {
        const diff = review.diffs[i] ?? { lines: [] }
        const fits = lines + diff.lines.length <= openLines
        if (fits) lines += diff.lines.length
        return (
          <FileDiff
            key={plain(change.path)}
            change={change}
            diff={diff}
            openAtFirst={fits}
            chosen={!left.has(change)}
            onToggle={() => toggle(change)}
          />
        )
      })}
      {more}
      {!files.length && (
        <Empty title="No changes to apply">
          <p>What the sandbox changes in /workspace shows here.</p>
          <Button onClick={refresh}>Refresh</Button>
        </Empty>
      )}
      {dialog === 'apply' && <ApplyDialog review={review} left={left} onApplied={onApplied} onClose={close} />}
      {dialog === 'discard' && <RemoveDialog sandbox={sandbox} onChange={onChange} changed={files.length} onClose={close} />}
    </>
  )
}

function Remarks({ review, name }: { review: Review; name: string }): JSX.Element {
  const notes = [...(review.notes ?? []), ...(review.truncated ? ['There are more changes than can be listed.'] : [])]
  return (
    <>
      {notes.map((note) => (
        <Note key={note} tone="warn">
          <p>{plain(note)}</p>
        </Note>
      ))}
      {review.new_commits && (
        <Note>
          <p>
            The sandbox has new commits. <code>paddock apply {name} --branch NAME</code> brings them as a branch.
          </p>
        </Note>
      )}
      {review.left_out && (
        <Note>
          <PathList title="Left out, because nothing from a sandbox is written into a .git" paths={review.left_out} />
        </Note>
      )}
    </>
  )
}
