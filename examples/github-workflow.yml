# A comment that begins with /agent on a pull request gets a patch in reply.
# Save this in .github/workflows/, and a policy as .github/paddock.toml.
name: agent

on:
  issue_comment:
    types: [created]

permissions: {}

jobs:
  # This job reads a stranger's text, and cannot write to GitHub.
  agent:
    if: >-
      github.event.issue.pull_request && startsWith(github.event.comment.body, '/agent')
      && contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.comment.author_association)
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      # Before the checkout, whose .npmrc would have a say.
      - run: npm install --global @anthropic-ai/claude-code
      - uses: actions/checkout@v4
        with:
          ref: refs/pull/${{ github.event.issue.number }}/head
          persist-credentials: false
      - uses: paddock-sandbox/paddock@main # pin this to a commit
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          command: claude -p
          prompt: ${{ github.event.comment.body }}
          secrets: ANTHROPIC_API_KEY api.anthropic.com

  # This job can comment. It has no checkout and no key, and treats the patch as text.
  post:
    needs: agent
    runs-on: ubuntu-24.04
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: paddock
      - name: Post the patch
        env:
          TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.issue.number }}
        run: |
          # Indented, so that no line of it is a link, an image or a mention.
          head -c 50001 changes.patch | jq -Rs '{body: (
            if . == "" then "The agent changed nothing."
            else "The agent proposes this. The whole patch is in the artifact of the run.\n\n"
              + (split("\r") | join("") | split("\n") | map("    " + .) | join("\n") | .[:50000])
            end)}' >comment.json
          curl --silent --show-error --fail --output /dev/null --header "Authorization: Bearer $TOKEN" \
            --data-binary @comment.json "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments"
