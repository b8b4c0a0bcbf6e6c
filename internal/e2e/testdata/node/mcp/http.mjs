import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import http from 'node:http'
import { text } from 'node:stream/consumers'
import { Sandbox } from 'e2b'
import { overHTTP, until } from './lib.mjs'
import { checkOutOfReach, checkTools } from './tools.mjs'

const [otherTeam, colleague, operators] = process.argv.slice(2)
const paddock = (...args) => execFileSync('paddock', args, { encoding: 'utf8' })

/** Asks the server for a port's URL, since the lab resolves no *.localhost. */
function get(url) {
  const { host, pathname } = new URL(url)
  return new Promise((resolve, reject) => http.get(process.env.E2B_API_URL + pathname, { headers: { host } }, resolve).on('error', reject)).then(text)
}

await assert.rejects(overHTTP('', { key: 'e2b_0000' }), { code: 401 })
await assert.rejects(overHTTP('?share=/'), /takes either/)

const model = await overHTTP()
await model.fails('run_command', { command: 'true' }, /create_sandbox/)
const sandbox = await model.ok('create_sandbox')
const snapshot = await checkTools(model, sandbox, get)
const curl = { command: 'curl -fsS https://open.example.com' }
await model.fails('run_command', { sandbox, ...curl }, /refused open.example.com/)
await Sandbox.pause(sandbox)
assert.equal(await (await overHTTP()).ok('read_file', { sandbox, path: '/tmp/state' }), 'before\n', 'a new connection finds it, and wakes it')

const open = await overHTTP('?allow=open.example.com', { modern: true })
const wider = await open.ok('create_sandbox')
await open.ok('run_command', { sandbox: wider, ...curl })
await open.fails('rollback', { sandbox: wider, snapshot }, /has no snapshot/)

const made = await Sandbox.create()
await made.files.write('mine.txt', 'from the SDK')
const guest = await overHTTP(`?sandbox=${made.sandboxId}`)
assert.equal(await guest.ok('read_file', { path: 'mine.txt' }), 'from the SDK')
await guest.fails('remove_sandbox', { sandbox: made.sandboxId }, /only they can/)

for (const id of [wider, made.sandboxId, operators]) await checkOutOfReach(model, id)
const stranger = await overHTTP('', { key: otherTeam })
const sameTeam = await overHTTP('', { key: colleague })
for (const outsider of [stranger, sameTeam, guest]) await checkOutOfReach(outsider, sandbox)
await assert.rejects(overHTTP(`?sandbox=${sandbox}`, { key: otherTeam }), { code: 404 })
await assert.rejects(overHTTP(`?sandbox=${operators}`), { code: 404 })
await (await overHTTP('?image=host')).fails('create_sandbox', {}, /was not found/)

paddock('team', 'set', 'default', '--sandboxes', '3', '--snapshots', '1')
await model.fails('create_sandbox', {}, /quota of 3 sandboxes/)
await model.fails('fork', { sandbox }, /quota of 3 sandboxes/)
await model.fails('snapshot', { sandbox }, /quota of 1 snapshots/)
await model.ok('remove_sandbox', { sandbox })
await open.ok('snapshot', { sandbox: wider })

const subjects = paddock('audit', '--team', 'default', '-n', '0', '--json').trim().split('\n').map((line) => JSON.parse(line).subject)
for (const tool of ['create_sandbox', 'run_command', 'remove_sandbox']) assert.ok(subjects.includes(`${tool} ${sandbox}`), `${tool} is not in ${subjects}`)
assert.ok(subjects.includes(`fork ${sandbox} (failed)`))

const sleeps = async () => (await made.commands.run('pgrep -x sleep || true')).stdout !== ''
const doomed = await overHTTP(`?sandbox=${made.sandboxId}`, { key: colleague })
const call = doomed.call('run_command', { command: 'sleep 1000', timeout_seconds: 1000 }).catch(() => ({ isError: true }))
await until('the command', sleeps)
paddock('key', 'revoke', colleague)
assert.ok((await call).isError)
await until('the revoked command to end', async () => !(await sleeps()))
