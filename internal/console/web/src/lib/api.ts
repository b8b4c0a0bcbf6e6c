const tokenKey = 'paddock-token'

/** An error from the daemon, with the next step if there is one. */
export interface Failure {
  kind: string
  message: string
  hint?: string
}

const unreachable: Failure = {
  kind: 'unreachable',
  message: 'the console does not answer',
  hint: 'If the daemon has stopped, run `paddock ui` for a new link. Sandboxes go on without it.',
}

export function asFailure(error: unknown): Failure {
  if (typeof error === 'object' && error !== null && 'kind' in error) return error as Failure
  return { kind: 'internal', message: error instanceof Error ? error.message : String(error) }
}

export const hasToken = (): boolean => localStorage.getItem(tokenKey) !== null

export async function logIn(code: string): Promise<void> {
  localStorage.setItem(tokenKey, (await call<{ token: string }>('POST', '/login', { code })).token)
}

export async function logOut(): Promise<void> {
  await call('POST', '/logout').finally(forgetToken)
}

function forgetToken(): void {
  localStorage.removeItem(tokenKey)
  dispatchEvent(new Event('loggedout'))
}

/** Returns a reply that is no failure. */
export async function send(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<Response> {
  const token = localStorage.getItem(tokenKey)
  const reply = await fetch(`/api${path}`, {
    method,
    headers: { ...headers, Authorization: `Bearer ${token}` },
    body: body === undefined ? undefined : JSON.stringify(body),
    // Under the page's own policy, some browsers would send "Origin: null".
    referrerPolicy: 'same-origin',
  }).catch(() => Promise.reject(unreachable))
  if (reply.status < 400) return reply
  if (reply.status === 401 && token === localStorage.getItem(tokenKey)) forgetToken()
  throw await reply.json().catch((): Failure => ({ kind: 'internal', message: `the console answered ${reply.status}` }))
}

export async function call<T>(method: string, path: string, body?: unknown): Promise<T> {
  return (await send(method, path, body)).json()
}

export const get = <T>(path: string): Promise<T> => call<T>('GET', path)

export const sandboxPath = (id: string, suffix = ''): string => `/sandboxes/${encodeURIComponent(id)}${suffix}`

export function openSocket(path: string): WebSocket {
  const socket = new WebSocket(`ws://${location.host}/api${path}`, ['paddock-console', localStorage.getItem(tokenKey) ?? 'none'])
  socket.binaryType = 'arraybuffer'
  return socket
}
