import type { JSX } from 'preact'
import { useCallback, useState } from 'preact/hooks'
import { call, sandboxPath } from '../lib/api'
import { useGet, useLoad } from '../lib/hooks'
import { Asleep, isAwake, type SandboxProps } from '../pages/sandbox_actions'
import { Await, Button, Empty } from '../ui/parts'

export function Preview(props: SandboxProps): JSX.Element {
  return isAwake(props.sandbox) ? <Ports id={props.sandbox.id} /> : <Asleep {...props} to="see its servers" />
}

function Ports({ id }: { id: string }): JSX.Element {
  const ports = useGet<{ port: number }[] | null>(sandboxPath(id, '/ports'), 2000)
  const [chosen, choose] = useState<number>()
  const port = chosen ?? ports.data?.[0]?.port
  const open = useCallback(() => call<{ url: string }>('POST', sandboxPath(id, '/previews'), { port }), [id, port])
  const preview = useLoad(port ? open : undefined)
  const [loads, setLoads] = useState(0)
  return (
    <Await loaded={ports}>
      {(listening) =>
        listening?.length ? (
          <>
            <div class="row spread">
              <div class="segments">
                {listening.slice(0, 20).map((each) => (
                  <Button key={each.port} pressed={each.port === port} onClick={() => choose(each.port)}>
                    Port {each.port}
                  </Button>
                ))}
              </div>
              <div class="row">
                <span class="muted">The sandbox made this page. Type no password into it.</span>
                <Button onClick={() => setLoads(loads + 1)}>Reload</Button>
                <a href={preview.data?.url} target="_blank" rel="noopener noreferrer">
                  Open in a tab
                </a>
              </div>
            </div>
            <Await loaded={preview}>
              {({ url }) => (
                <iframe
                  key={url + loads}
                  class="card preview"
                  title={`Port ${port}`}
                  src={url}
                  sandbox="allow-scripts allow-same-origin allow-forms"
                />
              )}
            </Await>
          </>
        ) : (
          <Empty title="Nothing is listening">
            <p>A web server in the sandbox appears here once it opens a port. For example:</p>
            <pre>python3 -m http.server</pre>
          </Empty>
        )
      }
    </Await>
  )
}
