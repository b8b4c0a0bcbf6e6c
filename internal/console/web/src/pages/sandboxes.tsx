import type { JSX } from 'preact'
import { useEffect, useMemo } from 'preact/hooks'
import { send } from '../lib/api'
import { useLoad } from '../lib/hooks'
import { href } from '../lib/route'
import type { Row } from '../lib/types'
import { Await, Empty, Problem } from '../ui/parts'
import { SandboxView } from './sandbox'
import { SandboxList } from './sandbox_list'

/** Returns a loader that gives the very same list while nothing changes, so that nothing is drawn again. */
function listLoader(): () => Promise<Row[]> {
  let last = { tag: '', rows: [] as Row[] }
  return async () => {
    const known = last
    const reply = await send('GET', '/sandboxes', undefined, { 'If-None-Match': known.tag })
    last = reply.status === 304 ? known : { tag: reply.headers.get('ETag') ?? '', rows: await reply.json() }
    return last.rows
  }
}

export function Sandboxes({ id, tab = 'overview' }: { id?: string; tab?: string }): JSX.Element {
  const list = useLoad(useMemo(listLoader, []), 1000)
  const newest = list.data?.[0]?.id
  useEffect(() => {
    if (!id && newest) location.replace(href('sandboxes', newest))
  }, [id, newest])
  if (!list.data || (!list.data.length && !id)) {
    return (
      <main class="page">
        <Await loaded={list}>
          {() => (
            <Empty title="No sandboxes yet">
              <p>Start one in a project, and it appears here.</p>
              <pre>paddock run -- claude{'\n'}paddock run --name tests -- make test</pre>
            </Empty>
          )}
        </Await>
      </main>
    )
  }
  return (
    <div class="split">
      <SandboxList rows={list.data} selected={id} tab={tab} />
      <main>
        <Problem failure={list.failure} retry={list.reload} />
        {id && <SandboxView key={id} id={id} tab={tab} rows={list.data} onChange={list.reload} />}
      </main>
    </div>
  )
}
