import type { JSX } from 'preact'
import { plain } from '../lib/format'
import { useGet } from '../lib/hooks'
import type { Secret } from '../lib/types'
import { Await, Empty } from '../ui/parts'
import { type Column, Table } from '../ui/table'

const columns: Column<Secret>[] = [
  { title: 'Name', cell: (secret) => <strong>{plain(secret.name)}</strong> },
  { title: 'Sent only to', cell: (secret) => plain(secret.hosts?.join(', ') ?? '') },
  { title: 'Source', cell: (secret) => secret.source },
  { title: 'State', cell: (secret) => <span class={`tag ${secret.state === 'ready' ? 'good' : 'bad'}`}>{secret.state.replace('_', ' ')}</span> },
  { title: 'Requests', kind: 'number', cell: (secret) => secret.requests.toLocaleString('en') },
]

export function Secrets(): JSX.Element {
  const secrets = useGet<Secret[] | null>('/secrets', 5000)
  return (
    <main class="page">
      <h1>Secrets</h1>
      <p class="muted">Sandboxes can use these keys and cannot read them. Neither can this page.</p>
      <Await loaded={secrets}>
        {(items) =>
          items?.length ? (
            <Table label="Secrets" items={items} columns={columns} keyOf={(secret) => secret.name} />
          ) : (
            <Empty title="No secrets yet">
              <pre>gh auth token | paddock secret set GH_TOKEN --host api.github.com</pre>
            </Empty>
          )
        }
      </Await>
    </main>
  )
}
