import assert from 'node:assert/strict'
import { inEachGeneration, run } from './lib.mjs'

await inEachGeneration({
  async volumes({ Sandbox, Volume, VolumeError }) {
    const volume = await Volume.create('data')
    assert.deepEqual(await Volume.list(), [{ volumeId: volume.volumeId, name: 'data' }])
    assert.equal((await Volume.getInfo(volume.volumeId)).token, volume.token)
    await assert.rejects(volume.makeDir('/a/b'), /not found/)
    assert.equal((await volume.makeDir('/a/b', { force: true })).type, 'directory')
    assert.equal((await volume.writeFile('/a/note', 'first', { mode: 0o600 })).mode, 0o600)
    await assert.rejects(volume.writeFile('/a/note', 'second'), VolumeError)
    await volume.writeFile('/a/note', 'second', { force: true })
    assert.equal((await volume.updateMetadata('/a/note', { mode: 0o640, uid: 1000 })).mode, 0o640)
    await assert.rejects(volume.updateMetadata('/a/note', { uid: 7 }), /implement a uid/)
    assert.deepEqual((await volume.list('/', { depth: 2 })).map((entry) => entry.path), ['/a', '/a/b', '/a/note'])

    const sandbox = await Sandbox.create({ volumeMounts: { '/mnt/data': volume } })
    assert.deepEqual((await sandbox.getInfo()).volumeMounts, [{ name: 'data', path: '/mnt/data' }])
    assert.equal(await run(sandbox, 'cd /mnt/data; cat a/note; printf guest >made; ln -s made near; ln -s ../volume.json out; ln -s .. up'), 'second')
    const again = await Volume.connect(volume.volumeId)
    assert.deepEqual([await again.readFile('/near'), (await again.readFile('made', { format: 'bytes' })).length], ['guest', 5])
    assert.equal((await again.getInfo('/out')).target, '../volume.json')
    await assert.rejects(again.readFile('/out'), /leads out/)
    await assert.rejects(again.writeFile('/up/volume.json', 'x', { force: true }))
    await assert.rejects(again.readFile('/../volume.json'), /not found/)
    await again.remove('/a')
    assert.deepEqual([await again.exists('/a'), await again.exists('/made')], [false, true])

    await assert.rejects(Volume.destroy(volume.volumeId), /409/)
    await sandbox.kill()
    assert.deepEqual([await Volume.destroy(volume.volumeId), await Volume.destroy(volume.volumeId)], [true, false])
  },
})
