import type { JSX } from 'preact'
import { useCallback, useState } from 'preact/hooks'
import { call } from '../lib/api'
import { count, plain } from '../lib/format'
import { useLoad } from '../lib/hooks'
import type { ApplyReport, Change, Resolution, Review, Text } from '../lib/types'
import { Dialog } from '../ui/dialog'
import { Await, Note, sentence, usePaged } from '../ui/parts'

const resolutions: Record<Resolution, string> = {
  fail: 'Change nothing',
  markers: 'Write both sides into text files, as git does',
  host: 'Keep my side wherever the two collide',
  sandbox: "Take the sandbox's side wherever they do",
}

export function PathList({ title, paths }: { title: string; paths: Text[] }): JSX.Element {
  const { shown, more } = usePaged(paths.map(plain), 20)
  return (
    <div class="paths">
      <strong>{title}</strong>
      <ul class="mono">
        {shown.map((path) => (
          <li key={path}>{path}</li>
        ))}
      </ul>
      {more}
    </div>
  )
}

/** Groups by warning, so that many files of one kind cannot push another out of sight. */
export function Hazards({ warnings }: { warnings: ApplyReport['warnings'] }): JSX.Element | null {
  if (!warnings.length) return null
  const kinds = [...new Set(warnings.map(({ warning }) => warning))]
  return (
    <Note tone="warn">
      <div class="stack">
        {kinds.map((kind) => (
          <PathList
            key={kind}
            title={`Could run on the host later: ${plain(kind)}`}
            paths={warnings.filter(({ warning }) => warning === kind).map(({ path }) => path)}
          />
        ))}
      </div>
    </Note>
  )
}

interface Props {
  review: Review
  left: ReadonlySet<Change>
  onApplied: (report: ApplyReport) => void
  onClose: () => void
}

export function ApplyDialog({ review, left, onApplied, onClose }: Props): JSX.Element {
  const [chosen, choose] = useState<Resolution>()
  const [outdated, setOutdated] = useState(false)
  const ask = useCallback(
    (plan?: string) =>
      call<ApplyReport>('POST', `/reviews/${review.id}/apply`, { plan, conflicts: chosen ?? 'fail', leave: [...left].map(({ path }) => path) }),
    [review.id, left, chosen],
  )
  const plan = useLoad(ask)
  const conflicts = plan.data?.conflicts ?? []
  const apply = async () => {
    const report = await ask(plan.data?.plan)
    setOutdated(!report.applied)
    if (report.applied) onApplied(report)
    else plan.reload()
    return report.applied
  }
  return (
    <Dialog title="Apply to your folder" onClose={onClose} confirm={{ label: 'Apply', blocked: !plan.data || conflicts.length > 0, run: apply }}>
      {outdated && (
        <Note tone="warn">
          <p>Nothing was applied, because your folder has changed since the plan was shown. Read it again.</p>
        </Note>
      )}
      <Await loaded={plan}>{(report) => <Plan report={report} />}</Await>
      {(chosen || conflicts.length > 0) && (
        <fieldset>
          <legend>Where both sides changed the same thing</legend>
          {(Object.keys(resolutions) as Resolution[]).map((name) => (
            <label key={name} class="choice">
              <input type="radio" name="conflicts" checked={name === (chosen ?? 'fail')} onChange={() => choose(name)} /> {resolutions[name]}
            </label>
          ))}
        </fieldset>
      )}
    </Dialog>
  )
}

function Plan({ report }: { report: ApplyReport }): JSX.Element {
  if (report.conflicts.length) {
    return (
      <Note tone="warn">
        <PathList
          title={sentence(`nothing can be applied, because of ${count(report.conflicts.length, 'conflict')}`)}
          paths={report.conflicts.map(({ path, reason }) => `${plain(path)}: ${reason}`)}
        />
      </Note>
    )
  }
  const lines = report.files.map(({ path, status, merged, markers }) => {
    const remark = markers ? ' (with conflict markers)' : merged ? ' (merged: both sides edited it)' : ''
    return `${status.padEnd(9)}${plain(path)}${remark}`
  })
  return (
    <>
      <Hazards warnings={report.warnings} />
      <PathList title={`${count(lines.length, 'change')} in ${plain(report.folder)}`} paths={lines} />
      {report.skipped.length > 0 && (
        <PathList title="Skipped, because you have a file by that name which was kept out of the copy" paths={report.skipped} />
      )}
    </>
  )
}
