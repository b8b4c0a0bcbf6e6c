// npm install deepagents langchain @langchain/core @langchain/openai e2b
import { ChatOpenAI } from '@langchain/openai'
import { BaseSandbox, createDeepAgent } from 'deepagents'
import { CommandExitError, FileNotFoundError, InvalidArgumentError, Sandbox } from 'e2b'

/** deepagents builds its file and search tools on these three calls. */
class PaddockBackend extends BaseSandbox {
  /** @param {Sandbox} sandbox */
  constructor(sandbox) {
    super()
    this.sandbox = sandbox
    this.id = sandbox.sandboxId
  }

  /** @param {string} command */
  async execute(command) {
    const { stdout, stderr, exitCode } = await this.sandbox.commands.run(command).catch((error) => {
      if (error instanceof CommandExitError) return error
      throw error
    })
    return { output: stdout + stderr, exitCode, truncated: false }
  }

  /** @param {[string, Uint8Array][]} files */
  uploadFiles(files) {
    return Promise.all(files.map(([path, content]) => this.sandbox.files.write(path, new Uint8Array(content).buffer).then(
      () => ({ path, error: null }),
      (error) => ({ path, error: fileError(error) }),
    )))
  }

  /** @param {string[]} paths */
  downloadFiles(paths) {
    return Promise.all(paths.map((path) => this.sandbox.files.read(path, { format: 'bytes' }).then(
      (content) => ({ path, content, error: null }),
      (error) => ({ path, content: null, error: fileError(error) }),
    )))
  }
}

/**
 * @param {unknown} error
 * @returns {import('deepagents').FileOperationError}
 */
function fileError(error) {
  if (error instanceof FileNotFoundError) return 'file_not_found'
  if (error instanceof InvalidArgumentError) return error.message.includes('is a directory') ? 'is_directory' : 'invalid_path'
  throw error
}

const sandbox = await Sandbox.create()
try {
  await sandbox.files.write('sales.csv', 'tea,17\ncoffee,25\n')
  const model = new ChatOpenAI({ model: process.env.MODEL ?? 'gpt-5', useResponsesApi: true })
  const agent = createDeepAgent({ model, backend: new PaddockBackend(sandbox) })
  const { messages } = await agent.invoke({ messages: [{ role: 'user', content: 'Add up the sales in /home/user/sales.csv.' }] })
  console.log(messages.at(-1)?.text)
} finally {
  await sandbox.kill()
}
