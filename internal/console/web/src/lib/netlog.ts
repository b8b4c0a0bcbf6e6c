import { useEffect, useState } from 'preact/hooks'
import { type Failure, openSocket, sandboxPath } from './api'
import type { Blocked, NetEvent, Sandbox } from './types'

const keptEvents = 300
const retryAfter = 2000

export interface NetLog {
  /** The latest, newest first. */
  events: (NetEvent & { serial: number })[]
  /** Undefined until the first news. */
  blocked?: Blocked[]
  failure?: Failure
}

/** Follows a sandbox's network log. */
export function useNetLog(id: string): NetLog {
  const [log, setLog] = useState<NetLog>({ events: [] })
  useEffect(() => {
    let socket: WebSocket
    let timer: number | undefined
    let serial = 0
    const connect = () => {
      let known: NetLog = { events: [] } // each connection begins at the log's start
      socket = openSocket(sandboxPath(id, '/network'))
      socket.onmessage = ({ data }) => {
        const news: { events?: NetEvent[]; blocked?: Blocked[]; error?: Failure } = JSON.parse(data)
        const added = (news.events ?? []).map((event) => ({ ...event, serial: serial++ })).reverse()
        known = { events: [...added, ...known.events].slice(0, keptEvents), blocked: news.blocked ?? known.blocked, failure: news.error }
        setLog(known)
      }
      socket.onclose = () => {
        setLog((old) => ({ ...old, failure: old.failure ?? { kind: 'unavailable', message: 'the log has been cut off; trying again' } }))
        timer = setTimeout(connect, retryAfter)
      }
    }
    connect()
    return () => {
      clearTimeout(timer)
      socket.onclose = null
      socket.close()
    }
  }, [id])
  return log
}

export const isAllowedNow = (blocked: Blocked, sandbox: Sandbox): boolean => sandbox.network.allow?.includes(blocked.fix ?? '') ?? false

/** Returns the refusals that a new rule would end. */
export function undecided(log: NetLog, sandbox: Sandbox): Blocked[] {
  return (log.blocked ?? []).filter((blocked) => blocked.fix && !isAllowedNow(blocked, sandbox))
}
