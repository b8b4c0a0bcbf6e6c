// What the tools do, whichever way they are reached.
import assert from 'node:assert/strict'
import { until } from './lib.mjs'

const pixel = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='

/** Get fetches a URL that expose_port gave. */
export async function checkTools(model, sandbox, get) {
  const ok = (name, args) => model.ok(name, { sandbox, ...args })
  const fails = (name, args, pattern) => model.fails(name, { sandbox, ...args }, pattern)
  const sh = async (command, more) => (await ok('run_command', { command, ...more })).replace(/\n?\[exit status 0\]$/, '')

  assert.equal(await sh('pwd', { workdir: '/usr', timeout_seconds: null }), '/usr')
  await fails('run_command', { command: 'echo sorry >&2; exit 3' }, /^sorry\n\[exit status 3\]$/)
  await fails('run_command', { command: 'sleep 100', timeout_seconds: 1 }, /exit status 124: timed out/)
  await fails('run_command', { command: 'curl -fsS https://closed.example.com' }, /refused closed.example.com\. Only the user/)
  await fails('run_command', { command: 'true', allow: ['*'] }, /allow/)
  assert.match(await sh('seq 200000'), /^1\n2\n[^]{9000,11000}\[1258895 bytes were cut here[^]{19000,21000}\n200000$/)
  assert.match(await ok('run_code', { language: 'python', code: 'print(6 * 7)' }), /^42\n/)
  assert.match(await ok('run_code', { language: 'javascript', code: 'import os from "node:os"; console.log(await os.type())' }), /^Linux\n/)

  const path = '/tmp/new folder/$(it\'s).sh'
  await ok('write_file', { path, content: 'echo a\necho b\necho c\n' })
  await sh(`chmod +x /tmp/new*/*; cd /tmp; ln -s new*/* link; echo ${pixel} | base64 -d >dot.png`)
  await Promise.all([...'abc'].map((old) => ok('edit_file', { path: '/tmp/link', old_text: ` ${old}\n`, new_text: ` ${old}${old}\n` })))
  await fails('edit_file', { path, old_text: 'echo', new_text: '' }, /3 times/)
  assert.equal(await sh('test -L /tmp/link && /tmp/link'), 'aa\nbb\ncc', 'an edit was lost, or the link, or the mode')
  assert.equal(await ok('read_file', { path, offset: 2, limit: 1 }), 'echo bb\n[Lines 2 to 2 of 3. Go on with offset 3.]')
  assert.deepEqual((await model.call('read_file', { sandbox, path: '/tmp/dot.png' })).content, [{ type: 'image', mimeType: 'image/png', data: pixel }])
  await fails('read_file', { path: '/tmp/missing' }, /no such file/)
  await fails('read_file', { path: '/dev/zero' }, /special file/)
  await fails('write_file', { path: '/etc/passwd', content: '' }, /permission denied/)

  await sh('echo before >/tmp/state')
  const started = await sh('exec python3 -m http.server 8000 --bind 127.0.0.1 --directory /tmp', { background: true })
  const page = async (url) => get(`${url}/state`).catch(() => '')
  const url = await ok('expose_port', { port: 8000 })
  await until('the server', async () => (await page(url)) === 'before\n')
  assert.match(await ok('read_file', { path: started.match(/\/tmp\/\S+\.log/)[0] }), /GET \/state/)
  await fails('expose_port', { port: 1023 }, /1023/)

  const snapshot = await ok('snapshot')
  const fork = await ok('fork')
  await sh(`echo after >/tmp/state; ${started.match(/`(.*)`/)[1]}`)
  await until('the server to end', async () => (await page(url)) !== 'after\n')
  assert.equal(await page(await ok('expose_port', { sandbox: fork, port: 8000 })), 'before\n', 'a fork has the process, and files of its own')
  await fails('rollback', { sandbox: fork, snapshot }, /has no snapshot/)
  await ok('rollback', { snapshot })
  assert.equal(await page(url), 'before\n')
  assert.match(await model.ok('list_sandboxes'), new RegExp(`${fork}, .* a fork of`))
  await fails('remove_sandbox', { sandbox: '' }, /no sandbox/)
  await ok('remove_sandbox', { sandbox: fork })
  await fails('run_command', { sandbox: fork, command: 'true' }, /no sandbox/)
  return snapshot
}

/** Calls every tool that takes a sandbox, and wants each to know nothing of this one. */
export async function checkOutOfReach(model, sandbox) {
  const fill = { string: 'python', integer: 1 }
  const tools = (await model.tools()).filter((tool) => tool.inputSchema.properties?.sandbox)
  assert.ok(tools.length >= 10)
  for (const { name, inputSchema } of tools) {
    const args = Object.fromEntries((inputSchema.required ?? []).map((field) => [field, fill[inputSchema.properties[field].type]]))
    await model.fails(name, { ...args, sandbox }, /^there is no sandbox/)
  }
  assert.ok(!(await model.ok('list_sandboxes')).includes(sandbox))
}
