// npm install computesdk @computesdk/e2b
import { e2b } from '@computesdk/e2b'
import { compute } from 'computesdk'

compute.setConfig({ provider: e2b({}) })

const sandbox = await compute.sandbox.create()
try {
  await sandbox.filesystem.writeFile('sales.csv', 'tea,17\ncoffee,25\n')
  const { exitCode, stderr } = await sandbox.runCommand(`awk -F, '{ sum += $2 } END { print "total:", sum }' sales.csv >total.txt`)
  if (exitCode !== 0) throw new Error(stderr)
  console.log(await sandbox.filesystem.readFile('total.txt'))
} finally {
  await sandbox.destroy()
}
