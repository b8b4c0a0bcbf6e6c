import { useCallback, useEffect, useRef, useState } from 'preact/hooks'
import { asFailure, type Failure, get } from './api'

export interface Loaded<T> {
  /** The latest answer, which outlasts a later failure. */
  data?: T
  failure?: Failure
  reload: () => void
}

/** Calls load at first, and then every so many milliseconds while the page is in view. A new load starts afresh. */
export function useLoad<T>(load: (() => Promise<T>) | undefined, every?: number): Loaded<T> {
  const [result, setResult] = useState<{ load?: unknown; data?: T; failure?: Failure }>({})
  const reload = useRef(() => {})
  useEffect(() => {
    if (!load) return
    let latest = 0
    let timer: number | undefined
    const ask = async () => {
      const mine = ++latest
      clearTimeout(timer)
      const outcome = await load().then(
        (data) => ({ data }),
        (error) => ({ failure: asFailure(error) }),
      )
      if (mine !== latest) return
      setResult((old) => {
        const kept = old.load === load ? old.data : undefined
        return 'data' in outcome && outcome.data === kept && !old.failure ? old : { load, data: kept, ...outcome }
      })
      if (every) timer = setTimeout(askIfSeen, every)
    }
    const askIfSeen = () => every && !document.hidden && ask()
    reload.current = ask
    void ask()
    document.addEventListener('visibilitychange', askIfSeen)
    return () => {
      latest++
      reload.current = () => {}
      clearTimeout(timer)
      document.removeEventListener('visibilitychange', askIfSeen)
    }
  }, [load, every])
  const current = result.load === load ? result : {}
  return { data: current.data, failure: current.failure, reload: useCallback(() => reload.current(), []) }
}

/** Is useLoad for a GET. Without a path it asks nothing. */
export function useGet<T>(path: string | undefined, every?: number): Loaded<T> {
  const load = useCallback(() => get<T>(path ?? ''), [path])
  return useLoad(path ? load : undefined, every)
}

export interface Action {
  busy: boolean
  failure?: Failure
  /** Does nothing while earlier work is under way. */
  run: (work: () => Promise<unknown>) => void
  dismiss: () => void
}

export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; failure?: Failure }>({ busy: false })
  const running = useRef(false)
  const run = async (work: () => Promise<unknown>) => {
    if (running.current) return
    running.current = true
    setState({ busy: true })
    const failure = await work().then(() => undefined, asFailure)
    running.current = false
    setState({ busy: false, failure })
  }
  return { ...state, run, dismiss: () => setState({ busy: false }) }
}

/** Binds single keys, except while text is being typed or a dialog is open. */
export function useKeys(bindings: Record<string, () => void>): void {
  const current = useRef(bindings)
  current.current = bindings
  useEffect(() => {
    const listen = (event: KeyboardEvent) => {
      const typing = (event.target as Element).closest('input:not([type=checkbox]), textarea, select, dialog, [data-takes-keys]')
      const action = current.current[event.key]
      if (typing || !action || event.ctrlKey || event.metaKey || event.altKey) return
      event.preventDefault()
      action()
    }
    addEventListener('keydown', listen)
    return () => removeEventListener('keydown', listen)
  }, [])
}
