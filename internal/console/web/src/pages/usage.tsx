import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { amount, bytes, duration, plain } from '../lib/format'
import { useGet } from '../lib/hooks'
import { href } from '../lib/route'
import type { CostReport, UsageReport, UsageRow } from '../lib/types'
import { Await, Button, Empty, Note, sentence } from '../ui/parts'
import { type Column, Table } from '../ui/table'

const periods = { Today: 1, '7 days': 7, '30 days': 30, 'All time': 0 }

const groups: Record<string, Column<UsageRow>> = {
  sandbox: { title: 'Sandbox', cell: (row) => <a href={href('usage', row.sandbox ?? '')}>{plain(row.name || row.sandbox || '')}</a> },
  team: { title: 'Team', cell: (row) => plain(row.team || 'your own') },
  day: { title: 'Day (UTC)', cell: (row) => row.day },
}

const measures: Column<UsageRow>[] = [
  { title: 'Running', kind: 'number', cell: (row) => duration(row.running_seconds) },
  { title: 'CPU time', kind: 'number', cell: (row) => duration(row.cpu_seconds) },
  { title: 'Memory held', kind: 'number', cell: (row) => `${bytes(row.memory_gib_hours * 2 ** 30)}·h` },
  { title: 'Peak memory', kind: 'number', cell: (row) => bytes(row.peak_memory_bytes) },
  { title: 'Traffic', kind: 'number', cell: (row) => bytes(row.sent_bytes + row.received_bytes) },
]

const charge: Column<UsageRow> = { title: 'At your rates', kind: 'number', cell: (row) => amount(row.charge) }

const measuresOf = (report: UsageReport): Column<UsageRow>[] => (report.priced ? [...measures, charge] : measures)

export function Totals({ report }: { report: UsageReport }): JSX.Element {
  return (
    <dl class="card totals">
      {measuresOf(report).map(({ title, cell }) => (
        <div key={title}>
          <dt>{title}</dt>
          <dd>{cell(report.total)}</dd>
        </div>
      ))}
    </dl>
  )
}

/** Shows the usage of all sandboxes, or of one, which may have been removed. */
export function Usage({ sandbox }: { sandbox?: string }): JSX.Element {
  const [days, setDays] = useState(periods['30 days'])
  const query = new URLSearchParams(sandbox ? { sandbox } : {})
  if (days && !sandbox) query.set('since', `${new Date(Date.now() - (days - 1) * 86_400_000).toISOString().slice(0, 10)}T00:00:00Z`)
  const usage = useGet<UsageReport>(`/usage?by=${sandbox ? 'sandbox' : 'team'}&${query}`, 10_000)
  const cost = useGet<CostReport>(`/cost?${query}`, 10_000)
  return (
    <main class="page">
      <div class="row spread">
        <h1>{sandbox ? `Usage of ${plain(usage.data?.rows?.[0]?.name || sandbox)}` : 'Usage'}</h1>
        {sandbox ? (
          <a href={href('usage')}>All usage</a>
        ) : (
          <div class="segments">
            {Object.entries(periods).map(([name, length]) => (
              <Button key={name} pressed={length === days} onClick={() => setDays(length)}>
                {name}
              </Button>
            ))}
          </div>
        )}
      </div>
      <Await loaded={usage}>
        {(report) =>
          report.rows?.length ? (
            <>
              <Totals report={report} />
              {!sandbox && <Budgets report={report} />}
              {!sandbox && <Breakdown query={query.toString()} />}
              <h2>What it would have cost elsewhere</h2>
              <Await loaded={cost}>{(prices) => <Quotes report={prices} />}</Await>
            </>
          ) : (
            <Empty title="Nothing has been used">
              <p>Usage is measured while sandboxes run, and kept after they are removed.</p>
            </Empty>
          )
        }
      </Await>
    </main>
  )
}

function Breakdown({ query }: { query: string }): JSX.Element {
  const [group, setGroup] = useState('sandbox')
  const usage = useGet<UsageReport>(`/usage?by=${group}&${query}`, 10_000)
  return (
    <>
      <div class="row spread">
        <h2>Where it went</h2>
        <div class="segments">
          {Object.keys(groups).map((name) => (
            <Button key={name} pressed={name === group} onClick={() => setGroup(name)}>
              By {name}
            </Button>
          ))}
        </div>
      </div>
      <Await loaded={usage}>
        {(report) => (
          <Table
            label="Usage"
            page={10}
            items={(report.rows ?? []).toSorted((a, b) => (b.day ?? '').localeCompare(a.day ?? '') || b.cpu_seconds - a.cpu_seconds)}
            columns={[groups[group] as Column<UsageRow>, ...measuresOf(report)]}
            keyOf={(row) => `${row.sandbox} ${row.team} ${row.day}`}
          />
        )}
      </Await>
    </>
  )
}

function Budgets({ report }: { report: UsageReport }): JSX.Element {
  return (
    <>
      {report.budgets?.map((budget) => (
        <Note key={budget.team} tone={budget.exhausted ? 'warn' : 'calm'}>
          <p>
            Team <strong>{plain(budget.team)}</strong> has spent {amount(budget.spent)} of {amount(budget.amount)} this month.
            {budget.exhausted && ' Its sandboxes are kept paused.'}
          </p>
        </Note>
      ))}
    </>
  )
}

function Quotes({ report }: { report: CostReport }): JSX.Element {
  const dollars = (n: number) => `$${amount(n)}`
  return (
    <>
      <p class="muted">
        {plain(sentence(report.basis))} List prices of {report.prices_date}.
      </p>
      <Table
        label="Cost elsewhere"
        items={report.quotes ?? []}
        keyOf={(quote) => quote.provider}
        columns={[
          { title: 'Provider', kind: 'narrow', cell: (quote) => <strong>{quote.provider}</strong> },
          { title: 'Usage', kind: 'number', cell: (quote) => dollars(quote.usage_usd) },
          { title: 'Fees', kind: 'number', cell: (quote) => dollars(quote.fees_usd) },
          { title: 'Credits', kind: 'number', cell: (quote) => dollars(quote.credits_usd) },
          { title: 'Total', kind: 'number', cell: (quote) => <strong>{dollars(quote.total_usd)}</strong> },
          { title: 'Notes', cell: (quote) => <small class="muted">{quote.notes?.map(sentence).join(' ')}</small> },
        ]}
      />
      <ul class="caveats" aria-label="Caveats">
        {report.caveats?.map((caveat) => (
          <li key={caveat}>{caveat}</li>
        ))}
      </ul>
    </>
  )
}
