import type RFB from '@novnc/novnc'
import type { JSX } from 'preact'
import { useCallback, useEffect, useRef, useState } from 'preact/hooks'
import { call, openSocket, sandboxPath } from '../lib/api'
import { useLoad } from '../lib/hooks'
import { Asleep, isAwake, type SandboxProps } from '../pages/sandbox_actions'
import { Await, Button, Problem } from '../ui/parts'
import { leaveOnF6 } from './terminal'

interface Display {
  Viewer: typeof RFB
  port: number
  password: string
}

export function Screen(props: SandboxProps): JSX.Element {
  return isAwake(props.sandbox) ? <Starter id={props.sandbox.id} /> : <Asleep {...props} to="see its screen" />
}

function Starter({ id }: { id: string }): JSX.Element {
  const display = useLoad(
    useCallback(async (): Promise<Display> => {
      const [viewer, server] = await Promise.all([import('@novnc/novnc'), call<Omit<Display, 'Viewer'>>('POST', sandboxPath(id, '/screen'))])
      return { ...server, Viewer: viewer.default }
    }, [id]),
  )
  return (
    <Await loaded={display} waiting="Starting the desktop, which takes a while the first time…">
      {(data) => <LiveScreen id={id} display={data} reconnect={display.reload} />}
    </Await>
  )
}

function LiveScreen({ id, display, reconnect }: { id: string; display: Display; reconnect: () => void }): JSX.Element {
  const box = useRef<HTMLDivElement>(null)
  const [viewer, setViewer] = useState<RFB>()
  const [link, setLink] = useState<'connecting' | 'live' | 'lost'>('connecting')
  const [inControl, setInControl] = useState(false)
  useEffect(() => {
    if (!box.current) return
    const socket = openSocket(sandboxPath(id, `/screen?port=${display.port}`))
    const rfb = new display.Viewer(box.current, socket, { credentials: { password: display.password } })
    Object.assign(rfb, { viewOnly: true, scaleViewport: true, focusOnClick: false, background: 'transparent' })
    let open = true
    rfb.addEventListener('connect', () => setLink('live'))
    rfb.addEventListener('disconnect', () => {
      if (open) setLink('lost')
      open = false
    })
    setLink('connecting')
    setViewer(rfb)
    return () => {
      if (open) rfb.disconnect()
      open = false
    }
  }, [id, display])
  useEffect(() => {
    if (!viewer) return
    Object.assign(viewer, { viewOnly: !inControl, focusOnClick: inControl })
    if (inControl) viewer.focus()
  }, [viewer, inControl])
  return (
    <>
      <div class="row spread">
        <span class="muted" role="status">
          {link === 'connecting' && 'Connecting…'}
          {link === 'live' && (inControl ? 'Your keys and clicks go to the desktop. F6 leaves it.' : 'Live. You are only watching.')}
        </span>
        <Button pressed={inControl} blocked={link !== 'live'} onClick={() => setInControl(!inControl)}>
          Take control
        </Button>
      </div>
      {link === 'lost' && <Problem failure={{ kind: 'unavailable', message: 'the screen has been cut off' }} retry={reconnect} />}
      <div class="console-screen" data-takes-keys onKeyDownCapture={leaveOnF6}>
        <div ref={box} />
      </div>
    </>
  )
}
