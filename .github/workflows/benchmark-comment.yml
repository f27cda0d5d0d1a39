# Posts the comparison that CI made for a pull request. A fork's run cannot write, so this one does: it runs nothing from
# the pull request, and takes only the comment's text from its artifact.
name: Benchmark comment

on:
  workflow_run:
    workflows: [CI]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      RUN: ${{ github.event.workflow_run.id }}
      RUN_URL: ${{ github.event.workflow_run.html_url }}
      HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
      HEAD: ${{ github.event.workflow_run.head_repository.owner.login }}:${{ github.event.workflow_run.head_branch }}
      MARK: <!-- isorun compare -->
    steps:
      - shell: bash
        run: |
          # A pull request that has moved on gets its comment from the later run.
          number=$(gh api -X GET "repos/$GH_REPO/pulls" -f head="$HEAD" --jq 'map(select(.head.sha == env.HEAD_SHA))[0].number // empty')
          [[ -n $number ]] || exit 0
          {
            echo "$MARK"
            if gh run download "$RUN" --name comparison --dir artifact >&2 && [[ -f artifact/comment.md && ! -L artifact/comment.md ]]; then
              head -c 64000 artifact/comment.md
            else
              echo "The benchmarks of $HEAD_SHA could not be compared."
            fi
            printf '\n\nFrom [this run](%s) of the code in the pull request.\n' "$RUN_URL"
          } >body.md
          earlier=$(gh api --paginate "repos/$GH_REPO/issues/$number/comments" \
            --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id' | tail -n 1)
          if [[ -n $earlier ]]; then
            gh api --silent -X PATCH "repos/$GH_REPO/issues/comments/$earlier" -F body=@body.md
          else
            gh api --silent "repos/$GH_REPO/issues/$number/comments" -F body=@body.md
          fi
