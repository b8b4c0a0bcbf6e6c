// npm install ai@6 @ai-sdk/openai@3 e2b zod
import { openai } from '@ai-sdk/openai'
import { generateText, stepCountIs, tool } from 'ai'
import { Sandbox } from 'e2b'
import { z } from 'zod'

const sandbox = await Sandbox.create()

const shell = tool({
  description: 'Run a bash command in a Linux sandbox that has Python and Node.js.',
  inputSchema: z.object({ command: z.string() }),
  async execute({ command }, { abortSignal }) {
    // The model is to see a failure's output too, so the status is printed and not thrown.
    const script = '{ bash -c "$COMMAND"; echo "[exit status $?]"; } 2>&1 | tail -c 20000'
    return (await sandbox.commands.run(script, { envs: { COMMAND: command }, signal: abortSignal })).stdout
  },
})

try {
  await sandbox.files.write('sales.csv', 'tea,17\ncoffee,25\n')
  const { text } = await generateText({
    model: openai(process.env.MODEL ?? 'gpt-5'),
    tools: { shell },
    stopWhen: stepCountIs(10),
    prompt: 'Add up the sales in sales.csv.',
  })
  console.log(text)
} finally {
  await sandbox.kill()
}
