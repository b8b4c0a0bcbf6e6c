import assert from 'node:assert/strict'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import * as newest from '@modelcontextprotocol/client'
import { StdioClientTransport as NewestStdio } from '@modelcontextprotocol/client/stdio'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'

const patient = { timeout: 120_000 }

const identity = { name: 'paddock-tests', version: '1' }

/** The official client, with short ways to call a tool. Its second generation is held to the protocol that has no sessions. */
async function connect(transport, modern) {
  const client = modern ? new newest.Client(identity, { versionNegotiation: { mode: { pin: '2026-07-28' } } }) : new Client(identity)
  await client.connect(transport, patient)
  const call = (name, args = {}, options = {}) => client.callTool({ name, arguments: args }, ...(modern ? [] : [undefined]), { ...patient, ...options })
  const textOf = (result) => result.content.map((part) => part.text).join('')
  return {
    call,
    /** Ends a server's input, and waits. The client's own close would kill it after 4 seconds, which a busy machine may need. */
    async leave() {
      const ended = once(transport._process, 'exit')
      transport._process.stdin.end()
      assert.deepEqual(await ended, [0, null])
    },
    tools: async () => (await client.listTools()).tools,
    /** Returns the text of a call that must succeed. */
    async ok(name, args) {
      const result = await call(name, args)
      assert.ok(!result.isError, `${name}: ${textOf(result)}`)
      return textOf(result)
    },
    /** Returns the text of a call that must fail in those words. */
    async fails(name, args, pattern) {
      const result = await call(name, args)
      assert.ok(result.isError, `${name} ${JSON.stringify(args)} succeeded: ${textOf(result)}`)
      assert.match(textOf(result), pattern)
      return textOf(result)
    },
  }
}

export function overStdio(args, { cwd, modern } = {}) {
  return connect(new (modern ? NewestStdio : StdioClientTransport)({ command: 'paddock', args, cwd, env: process.env }), modern)
}

export function overHTTP(query = '', { key = process.env.E2B_API_KEY, modern } = {}) {
  const Transport = modern ? newest.StreamableHTTPClientTransport : StreamableHTTPClientTransport
  const requestInit = { headers: { Authorization: `Bearer ${key}` } }
  return connect(new Transport(new URL(`/mcp${query}`, process.env.E2B_API_URL), { requestInit }), modern)
}

export async function until(what, condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 600, `gave up waiting for ${what}`)
    await sleep(100)
  }
}
