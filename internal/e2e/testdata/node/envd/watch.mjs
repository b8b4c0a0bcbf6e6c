import assert from 'node:assert/strict'
import { test } from 'node:test'
import { rpc, sandbox, sdk, sh, until } from './rig.mjs'

const { files } = sandbox

async function watch(path, options) {
  await files.makeDir(path)
  const events = []
  const handle = await files.watchDir(path, (event) => events.push(event), options)
  const find = (type, name) => events.find((event) => event.type === type && event.name === name)
  return { handle, find, sees: (type, name) => until(`${type} ${name}`, () => find(type, name)) }
}

test('a watch sees each kind of change', async () => {
  const { handle, find, sees } = await watch('flat', { includeEntry: true, allowNetworkMounts: true })
  await files.write('flat/f', 'x')
  await sees('write', 'f')
  assert.equal(find('write', 'f').entry.path, '/home/user/flat/f')
  await sh('cd flat; mkdir d; touch d/hidden; chmod 600 f; mv f g; rm g')
  await sees('remove', 'g')
  assert.ok(find('create', 'f') && find('chmod', 'f') && find('rename', 'f') && find('create', 'g') && !find('create', 'd/hidden'))
  await handle.stop()
  await assert.rejects(files.watchDir('missing', () => {}), sdk.FileNotFoundError)
  await assert.rejects(files.watchDir('/etc/passwd', () => {}), sdk.InvalidArgumentError)
})

test('a recursive watch follows new and moved folders', async () => {
  await files.makeDir('deep/old')
  const { handle, find, sees } = await watch('deep', { recursive: true })
  await sh('cd deep; touch old/f; mkdir -p a/b; touch a/b/f')
  await sees('create', 'a/b/f')
  await sh('cd deep; mv a z; mv old ..; touch mark')
  await sees('create', 'mark')
  await sh('touch old/outside deep/z/b/g')
  await sees('create', 'z/b/g')
  assert.ok(find('create', 'old/f') && !find('create', 'old/outside'))
  await handle.stop()
})

test('a watch is polled, as Python does', async () => {
  await files.makeDir('polled')
  const call = (method, request) => rpc('filesystem.Filesystem/' + method, request)
  const { watcherId } = await call('CreateWatcher', { path: 'polled' })
  await files.makeDir('polled/d')
  let events
  await until('an event', async () => ({ events } = await call('GetWatcherEvents', { watcherId })).events.length)
  assert.deepEqual(events[0], { name: 'd', type: 'EVENT_TYPE_CREATE' })
  await until('each event to be given once', async () => !(await call('GetWatcherEvents', { watcherId })).events.length)
  assert.deepEqual(await call('RemoveWatcher', { watcherId }), {})
  assert.equal((await call('GetWatcherEvents', { watcherId })).code, 'not_found')
})

test('watches are bounded', async () => {
  const call = (method, request) => rpc('filesystem.Filesystem/' + method, request)
  const made = []
  for (let i = 0; i < 129; i++) made.push(await call('CreateWatcher', { path: 'polled' }))
  assert.ok(made[0].watcherId)
  assert.equal(made.at(-1).code, 'resource_exhausted')
  for (const watcher of made) await call('RemoveWatcher', watcher)
})
