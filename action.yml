name: Paddock
description: Run an agent on untrusted input in a throwaway sandbox, and keep its patch and its network log.

inputs:
  command:
    description: The agent's command line. Quotes group words, and nothing is expanded.
    required: true
  prompt:
    description: Text for the command's standard input. A stranger's words go here, never in the command.
    default: ""
  secrets:
    description: One a line, as NAME HOST..., where NAME is a variable of the job's environment.
    default: ""
  policy:
    description: The path of the settings file on the base branch.
    default: .github/paddock.toml
  timeout:
    description: How long the command may run.
    default: 30m
  artifact:
    description: The name under which the three files are uploaded.
    default: paddock
  programs:
    description: A folder outside the checkout with Paddock's built programs. Without it they are built, which takes some minutes.
    default: ""
  token:
    description: Reads the policy. It reaches neither Paddock nor the sandbox.
    default: ${{ github.token }}

outputs:
  result:
    description: One of passed, failed, timed_out, interrupted and error.
    value: ${{ steps.report.outputs.result }}
  folder:
    description: Where changes.patch, egress.jsonl and result.json are.
    value: ${{ steps.prepare.outputs.work }}/output

# Inputs reach the scripts as variables, so that none is ever read as shell code.
runs:
  using: composite
  steps:
    - name: Prepare the runner
      id: prepare
      shell: bash
      env:
        PROGRAMS: ${{ inputs.programs }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/prepare.sh"

    - name: Take the policy from the base branch
      shell: bash
      env:
        WORK: ${{ steps.prepare.outputs.work }}
        POLICY: ${{ inputs.policy }}
        BASE: ${{ github.base_ref || github.event.repository.default_branch }}
        TOKEN: ${{ inputs.token }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/policy.sh"

    - name: Run the agent
      shell: bash
      env:
        WORK: ${{ steps.prepare.outputs.work }}
        COMMAND: ${{ inputs.command }}
        PROMPT: ${{ inputs.prompt }}
        GRANTS: ${{ inputs.secrets }}
        TIMEOUT: ${{ inputs.timeout }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/run.sh"

    - name: Write the summary, and clear up
      id: report
      if: always()
      shell: bash
      env:
        WORK: ${{ steps.prepare.outputs.work }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/report.sh"

    - name: Upload the patch, the network log and the result
      if: always() && steps.report.outputs.result != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.prepare.outputs.work }}/output
        if-no-files-found: error
