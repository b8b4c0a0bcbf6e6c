// npm install @openai/agents@0.18 @openai/agents-extensions@0.18 e2b zod
import { run } from '@openai/agents'
import { Manifest, SandboxAgent } from '@openai/agents/sandbox'
import { E2BSandboxClient } from '@openai/agents-extensions/sandbox/e2b'

const agent = new SandboxAgent({
  name: 'Analyst',
  model: process.env.MODEL ?? 'gpt-5',
  defaultManifest: new Manifest({
    entries: { 'sales.csv': { type: 'file', content: 'tea,17\ncoffee,25\n' } },
  }),
})

// The run makes a sandbox, puts the manifest at /workspace, and removes the sandbox at its end.
const result = await run(agent, 'Add up the sales in sales.csv.', { sandbox: { client: new E2BSandboxClient() } })
console.log(result.finalOutput)
