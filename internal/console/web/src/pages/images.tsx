import type { JSX } from 'preact'
import { age, bytes, plain } from '../lib/format'
import { useGet } from '../lib/hooks'
import { href } from '../lib/route'
import type { Image, Snapshot } from '../lib/types'
import { Await, Empty } from '../ui/parts'
import { type Column, Table } from '../ui/table'

const imageColumns: Column<Image>[] = [
  { title: 'Name', cell: (image) => <strong>{plain(image.names?.join(', ') || 'no name')}</strong> },
  { title: 'Digest', cell: (image) => <code>{image.digest.replace('sha256:', '').slice(0, 12)}</code> },
  { title: 'Added', cell: (image) => age(image.added_at) },
  { title: 'In use by', kind: 'number', cell: (image) => image.used_by?.length ?? 0 },
  { title: 'Size', kind: 'number', cell: (image) => bytes(image.size_bytes) },
]

const snapshotColumns: Column<Snapshot>[] = [
  { title: 'Name', cell: (snapshot) => <strong>{plain(snapshot.name)}</strong> },
  { title: 'Of', cell: (snapshot) => <a href={href('sandboxes', snapshot.sandbox)}>{plain(snapshot.sandbox)}</a> },
  { title: 'Image', cell: (snapshot) => plain(snapshot.image) },
  { title: 'Taken', cell: (snapshot) => age(snapshot.created_at) },
  { title: 'Memory', kind: 'number', cell: (snapshot) => (snapshot.memory_bytes ? bytes(snapshot.memory_bytes) : 'files only') },
]

export function Images(): JSX.Element {
  const images = useGet<Image[] | null>('/images', 5000)
  const snapshots = useGet<Snapshot[] | null>('/snapshots', 5000)
  return (
    <main class="page">
      <h1>Images</h1>
      <Await loaded={images}>
        {(items) =>
          items?.length ? (
            <Table label="Images" items={items} columns={imageColumns} keyOf={(image) => image.digest} />
          ) : (
            <Empty title="No stored images">
              <p>
                The <code>host</code> image needs none: it shows this machine's programs. For Debian with the usual tools:
              </p>
              <pre>paddock image pull base</pre>
            </Empty>
          )
        }
      </Await>
      <h2>Snapshots</h2>
      <Await loaded={snapshots}>
        {(items) =>
          items?.length ? (
            <Table label="Snapshots" items={items} columns={snapshotColumns} keyOf={(snapshot) => snapshot.name} />
          ) : (
            <p class="muted">None yet. A sandbox's Snapshot button keeps its state under a name, from which new ones can start.</p>
          )
        }
      </Await>
    </main>
  )
}
