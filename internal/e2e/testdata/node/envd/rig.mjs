import { setTimeout as sleep } from 'node:timers/promises'

export const sdk = await import(process.argv[2])
export const newest = process.argv[2] === 'e2b'
export const sandbox = await sdk.Sandbox.create({ envs: { OUTER: 'sandbox', BOTH: 'sandbox' } })

export const sh = async (command, options) => (await sandbox.commands.run(command, options)).stdout
export const failure = (promise) => promise.then(() => Promise.reject(new Error('it did not fail')), (error) => error)
export const bytes = (text) => new TextEncoder().encode(text)

export async function until(what, condition) {
  for (let tries = 0; !(await condition()); tries++) {
    if (tries === 6000) throw new Error(`gave up waiting for ${what}`)
    await sleep(20)
  }
}

// collector gathers output, and waits for a part of it.
export function collector() {
  const decoder = new TextDecoder()
  const self = {
    text: '',
    add: (data) => void (self.text += typeof data === 'string' ? data : decoder.decode(data, { stream: true })),
    has: (part) => until(JSON.stringify(part.slice(0, 40)), () => self.text.includes(part)),
  }
  return self
}

// envd makes a request as an SDK would.
export const envd = (path, { headers, ...rest } = {}, to = sandbox) =>
  fetch(process.env.E2B_SANDBOX_URL + path, {
    headers: { 'E2b-Sandbox-Id': to.sandboxId, 'E2b-Sandbox-Port': '49983', 'X-Access-Token': to.envdAccessToken, ...headers },
    ...rest,
  })

export async function rpc(method, request, headers) {
  const body = typeof request === 'string' ? request : JSON.stringify(request)
  return (await envd('/' + method, { method: 'POST', body, headers: { 'Content-Type': 'application/json', ...headers } })).json()
}

// stream yields the messages of a server stream, and last its trailer.
export async function* stream(method, request, headers) {
  const message = Buffer.from(JSON.stringify(request))
  const body = Buffer.concat([Buffer.alloc(5), message])
  body.writeUInt32BE(message.length, 1)
  const response = await envd('/' + method, { method: 'POST', body, headers: { 'Content-Type': 'application/connect+json', ...headers } })
  let held = Buffer.alloc(0)
  for await (const chunk of response.body) {
    held = Buffer.concat([held, chunk])
    for (let end; held.length >= 5 && held.length >= (end = 5 + held.readUInt32BE(1)); held = held.subarray(end)) {
      yield JSON.parse(held.subarray(5, end))
    }
  }
}
