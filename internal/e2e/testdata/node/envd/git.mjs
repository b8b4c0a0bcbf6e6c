import assert from 'node:assert/strict'
import { test } from 'node:test'
import { sandbox, sh } from './rig.mjs'

test('git works, with a remote inside the sandbox', async () => {
  const { git, files } = sandbox
  const [remote, one, two] = ['remote.git', 'one', 'two'].map((name) => '/home/user/git/' + name)
  await git.configureUser('A Tester', 'tester@example.test')
  await git.setConfig('pull.ff', 'only')
  assert.equal(await git.getConfig('pull.ff'), 'only')
  await git.init(remote, { bare: true, initialBranch: 'main' })
  await git.init(one, { initialBranch: 'main' })
  await git.remoteAdd(one, 'origin', remote)
  assert.equal(await git.remoteGet(one, 'origin'), remote)
  const publish = async (text) => {
    await files.write(one + '/f', text)
    await git.add(one)
    await git.commit(one, text)
    await git.push(one, { remote: 'origin', branch: 'main' })
  }
  await publish('first')
  await git.clone(remote, { path: two })
  await publish('second')
  await git.pull(two)
  assert.equal(await files.read(two + '/f'), 'second')

  await git.createBranch(two, 'side')
  assert.deepEqual(await git.branches(two), { branches: ['main', 'side'], currentBranch: 'side' })
  await git.checkoutBranch(two, 'main')
  await git.deleteBranch(two, 'side')
  await git.reset(two, { mode: 'mixed', target: 'HEAD~1' })
  assert.equal((await git.status(two)).isClean, false)
  await git.restore(two, { paths: ['f'] })
  assert.equal(await files.read(two + '/f'), 'first')

  await git.dangerouslyAuthenticate({ username: 'someone', password: 'made-up', host: 'git.example.test' })
  assert.equal(await sh('cat .git-credentials'), 'https://someone:made-up@git.example.test\n')
})
