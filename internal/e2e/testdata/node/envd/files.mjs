import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'
import { envd, newest, sandbox, sdk, sh } from './rig.mjs'

const { files } = sandbox
const binary = randomBytes(700_000)

test('a file is written and read in every form', async () => {
  assert.deepEqual(await files.write('a/b/c.txt', 'héllo'), { name: 'c.txt', type: 'file', path: '/home/user/a/b/c.txt', metadata: undefined })
  assert.equal(await sh('stat -c %U:%G:%a a a/b/c.txt'), 'user:user:755\nuser:user:644\n')
  assert.equal(await files.read('~/a/b/c.txt'), 'héllo')
  const blob = new Blob([binary])
  for (const [data, options] of [[blob], [await blob.arrayBuffer(), { useOctetStream: true }], [blob.stream()], [blob, { gzip: true }]]) {
    await files.write('bin', '')
    assert.equal(await files.read('bin'), '')
    await files.write('bin', data, options)
    assert.ok(binary.equals(await files.read('bin', { format: 'bytes' })))
  }
  for (const options of [{ format: 'blob' }, { format: 'stream' }, { format: 'bytes', gzip: true }]) {
    assert.ok(binary.equals(Buffer.from(await new Response(await files.read('bin', options)).arrayBuffer())))
  }
  assert.match(await files.read('/proc/self/status'), /^Name:/)
})

test('several files keep their whole paths', async () => {
  const paths = ['/opt/new/one', '/home/user/sp ace/"二".txt']
  assert.deepEqual((await files.writeFiles(paths.map((path) => ({ path, data: path })))).map((file) => file.path), paths)
  for (const path of paths) assert.equal(await files.read(path), path)
  await files.write('mine', 'x', { user: 'root' })
  assert.equal(await sh('stat -c %U /root/mine /opt/new /opt', { user: 'root' }), 'root\nuser\nroot\n')
})

test('metadata is kept in extended attributes, and replaced by a write', async () => {
  assert.deepEqual((await files.write('meta', 'x', { metadata: { Kind: 'a b', old: '1' } })).metadata, { kind: 'a b', old: '1' })
  assert.equal(await sh(`chmod 700 meta; python3 -c 'import os; print(os.getxattr("meta", "user.e2b.kind"))'`), "b'a b'\n")
  await files.write('meta', 'yz', { metadata: { kind: 'c' } })
  const { modifiedTime, ...info } = await files.getInfo('meta')
  assert.ok(modifiedTime.getFullYear() > 2020)
  assert.deepEqual(info, {
    name: 'meta', type: 'file', path: '/home/user/meta', size: 2, mode: 0o700, permissions: '-rwx------',
    owner: 'user', group: 'user', symlinkTarget: undefined, metadata: { kind: 'c' },
  })
})

test('folders are made, listed, moved and removed', async () => {
  assert.equal(await files.makeDir('/workspace/x/y'), true)
  assert.equal(await files.makeDir('/workspace/x'), false)
  await sh('cd /workspace; touch x/f; ln -s x link; ln -s nowhere dangling')
  const list = async (path, depth) => (await files.list(path, { depth })).map((entry) => `${entry.path} ${entry.type}`)
  const top = ['/workspace/dangling symlink', `/workspace/link ${newest ? 'symlink' : 'dir'}`, '/workspace/x dir']
  assert.deepEqual(await list('/workspace'), top)
  assert.deepEqual(await list('/workspace', 9), [...top, '/workspace/x/f file', '/workspace/x/y dir'])
  assert.deepEqual(await list('/workspace/link'), ['/workspace/link/f file', '/workspace/link/y dir'])
  assert.equal((await files.getInfo('/workspace/link')).symlinkTarget, '/workspace/x')
  assert.equal((await files.rename('/workspace/x', 'moved/deep/x')).path, '/home/user/moved/deep/x')
  assert.equal(await files.exists('moved/deep/x/f'), true)
  await files.remove('moved')
  await files.remove('moved')
  assert.equal(await files.exists('moved'), false)
  assert.equal(await files.exists('/etc/passwd/below'), false)
})

test('file errors have the SDK’s classes', async () => {
  for (const method of ['read', 'list', 'getInfo']) await assert.rejects(files[method]('missing'), sdk.FileNotFoundError)
  await assert.rejects(files.rename('missing', 'other'), sdk.FileNotFoundError)
  await sh('mkfifo fifo')
  for (const path of ['/etc', 'fifo', '/dev/zero']) await assert.rejects(files.read(path), sdk.InvalidArgumentError)
  for (const path of ['/etc', 'fifo', '/etc/passwd/below']) await assert.rejects(files.write(path, 'x'), sdk.InvalidArgumentError)
  for (const method of ['list', 'makeDir']) await assert.rejects(files[method]('/etc/passwd'), sdk.InvalidArgumentError)
  await assert.rejects(files.remove(''), sdk.InvalidArgumentError)
  for (const method of ['read', 'list']) await assert.rejects(files[method]('/etc', { user: 'stranger' }), sdk.AuthenticationError)
})

test('a full disk is a NotEnoughSpaceError', async () => {
  const mount = 'import ctypes, sys; sys.exit(ctypes.CDLL(None).mount(b"none", b"/mnt/small", b"tmpfs", 0, b"size=64k"))'
  await sh(`mkdir -p /mnt/small && python3 -c '${mount}'`, { user: 'root' })
  await files.write('/mnt/small/fits', 'x')
  await assert.rejects(files.write('/mnt/small/big', new Blob([binary])), sdk.NotEnoughSpaceError)
})

test('a download has ranges, and is no page', async () => {
  await files.write('page.html', '<script>0123456789</script>')
  const url = await sandbox.downloadUrl('page.html')
  for (const headers of [{}, { 'Accept-Encoding': 'gzip' }, { Range: 'bytes=0-1,4-5' }]) {
    const response = await fetch(url, { headers })
    assert.equal(await response.text(), '<script>0123456789</script>')
    assert.equal(response.headers.get('content-encoding'), headers['Accept-Encoding'] ?? null)
    assert.equal(response.headers.get('content-type'), 'application/octet-stream')
    assert.equal(response.headers.get('content-disposition'), 'attachment; filename=page.html')
    assert.match(response.headers.get('content-security-policy'), /^sandbox/)
  }
  for (const [Range, text] of [['bytes=10-12', '234'], ['bytes=-3', 'pt>']]) {
    const response = await fetch(url, { headers: { Range } })
    assert.deepEqual([response.status, await response.text()], [206, text])
  }
  assert.equal((await fetch(url, { headers: { Range: 'bytes=99-' } })).status, 416)
})

test('a signed URL does only what was signed', async () => {
  const form = new FormData()
  form.append('file', new Blob(['signed']), '/tmp/elsewhere')
  const post = async (url) => (await fetch(url, { method: 'POST', body: form })).status
  assert.equal(await post(await sandbox.uploadUrl('up', { user: 'root', useSignatureExpiration: 600 })), 200)
  assert.equal(await files.exists('/tmp/elsewhere'), false)
  const url = await sandbox.downloadUrl('up', { user: 'root', useSignatureExpiration: 600 })
  assert.equal(await (await fetch(url)).text(), 'signed')
  assert.equal(await (await envd('/files' + new URL(url).search, { headers: { 'X-Access-Token': '' } })).text(), 'signed')
  assert.equal(await post(url), 401)
  const changes = [['path', 'mine'], ['username', 'user'], ['signature_expiration', '99999999999'], ['signature', 'v1_' + 'A'.repeat(43)], ['signature', '']]
  for (const [name, value] of changes) {
    const changed = new URL(url)
    changed.searchParams.set(name, value)
    assert.equal((await fetch(changed)).status, 401, name)
  }
  assert.equal((await fetch(await sandbox.downloadUrl('up', { user: 'root', useSignatureExpiration: -10 }))).status, 401)
  assert.equal(await post(await sandbox.uploadUrl()), 200)
  assert.equal(await files.read('/tmp/elsewhere'), 'signed')
})
