import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { realpathSync } from 'node:fs'
import { overStdio, until } from './lib.mjs'
import { checkOutOfReach, checkTools } from './tools.mjs'

const [project, theirs] = process.argv.slice(2)
const paddock = (...args) => execFileSync('paddock', args, { encoding: 'utf8' })

const model = await overStdio(['mcp', '--allow', 'open.example.com'], { cwd: project })
assert.deepEqual((await model.tools()).map((tool) => tool.name).sort(), [
  'create_sandbox', 'diff', 'edit_file', 'expose_port', 'fork', 'list_sandboxes', 'read_file',
  'remove_sandbox', 'rollback', 'run_code', 'run_command', 'snapshot', 'write_file',
])
assert.deepEqual(await Promise.all([1, 2].map(() => model.ok('read_file', { path: 'notes.txt' }))), ['one\n', 'one\n'])
assert.doesNotMatch(await model.ok('list_sandboxes'), /\n/, 'there are two default sandboxes')
await model.fails('read_file', { path: '.env' }, /no such file/)
await model.fails('read_file', { path: `${project}/notes.txt` }, /no such file/)
await model.ok('run_command', { command: 'curl -fsS https://open.example.com' })
await checkTools(model, undefined, async (url) => (await fetch(url, { headers: { Connection: 'close' } })).text())
await checkOutOfReach(model, theirs)

const cancel = new AbortController()
const sleeps = async () => !(await model.call('run_command', { command: 'pgrep -x sleep' })).isError
const cancelled = assert.rejects(model.call('run_command', { command: 'sleep 1000', timeout_seconds: 1000 }, { signal: cancel.signal }))
await until('the command', sleeps)
cancel.abort()
await cancelled
await until('the cancelled command to end', async () => !(await sleeps()))

await model.ok('edit_file', { path: 'notes.txt', old_text: 'one', new_text: 'two' })
assert.match(await model.ok('diff', { paths: ['/workspace/notes.txt'] }), /^-one\n\+two$/m)
assert.equal(await model.ok('diff', { sandbox: await model.ok('create_sandbox') }), 'There are no changes.')
await model.leave()

// A client gives up on a first call. The set-up that it began is not thrown away.
const slow = await overStdio(['mcp', '--no-workspace', '--setup', 'sleep 1; touch ~/ready'])
const [before, giveUp] = [paddock('ls', '-q'), new AbortController()]
const givenUp = assert.rejects(slow.call('run_command', { command: 'sleep 1000' }, { signal: giveUp.signal }))
await until('the set-up', () => paddock('ls', '-q') !== before)
giveUp.abort()
await givenUp
await until('the sandbox', async () => (await slow.ok('list_sandboxes')).includes('made'))
await slow.ok('read_file', { path: '~/ready' })
await slow.leave()

const guest = await overStdio(['mcp', theirs], { modern: true })
assert.ok(!(await guest.tools()).some((tool) => tool.name === 'create_sandbox'))
await guest.ok('write_file', { path: '/tmp/visit', content: 'hello' })
await guest.fails('remove_sandbox', { sandbox: theirs }, /only they can/)
await guest.leave()
assert.equal(paddock('exec', theirs, '--', 'cat', '/tmp/visit'), 'hello')

// Someone else's server.
const modules = realpathSync('node_modules')
const server = ['node', `${modules}/@modelcontextprotocol/server-filesystem/dist/index.js`, '/workspace', '/tmp']
const wrapped = await overStdio(['run', '--share', modules, '--', ...server], { cwd: project })
assert.equal(await wrapped.ok('read_text_file', { path: '/workspace/notes.txt' }), 'one\n')
await wrapped.fails('read_text_file', { path: '/workspace/.env' }, /ENOENT/)
await wrapped.fails('read_text_file', { path: `${project}/.env` }, /ENOENT|does not exist/)
const long = 'é'.repeat(500_000)
await wrapped.ok('write_file', { path: '/workspace/wrapped.txt', content: long })
assert.ok((await wrapped.ok('read_text_file', { path: '/workspace/wrapped.txt' })) === long)
await wrapped.leave()
