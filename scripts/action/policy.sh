#!/bin/bash
# Asks GitHub for the policy, since a stranger may have written all of the checkout.
set -euo pipefail

path=$(jq -rn --arg path "$POLICY" '$path | split("/") | map(@uri) | join("/")')
# With no base, as on a schedule, GitHub takes the default branch. The token stays off the command line.
printf 'Authorization: Bearer %s\n' "$TOKEN" |
	curl --silent --show-error --fail --retry 3 --max-time 60 --header @- --header 'Accept: application/vnd.github.raw+json' \
		--get ${BASE:+--data-urlencode "ref=$BASE"} --output "$WORK/policy.toml" \
		"$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/contents/$path" && exit
echo "Cannot read $POLICY on ${BASE:-the default branch}. Commit it there, and give the job the permission contents: read." >&2
exit 1
