# Score each commit, gate it against a baseline, and publish a leaderboard on GitHub Pages.
# Copy this file to .github/workflows/stepeval.yml, and stepeval.yaml to your repository's top folder.
# Then follow docs/gate-in-ci.md of stepeval.
name: stepeval

on:
  push:
    branches: [main]
  # GitHub drops a cache that is unused for a week. A commit is not scored again for this.
  schedule:
    - cron: "17 3 * * 1,4"
  # A run that is started by hand takes all the rows, so that the commit is ranked.
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Make this run the baseline, and do not gate it
        type: boolean
        default: false

permissions: {}

# One run at a time, each from the cache that the last one saved. A run that is paying is left to end.
concurrency:
  group: stepeval
  cancel-in-progress: false

defaults:
  run:
    shell: bash

env:
  CONFIG: stepeval.yaml # the tasks, your system and the settings
  EARLY_STOP: "true" # "false" runs all the rows of every commit, so that each is ranked
  STEPEVAL_BUDGET_USD: "60" # the most that one run may spend; the example's task is about $38
  CACHE_MB: "9000" # GitHub gives a repository's caches 10 GB. Clips beyond this are not kept
  KEEP_RUNS: "20" # so many commits stay on the leaderboard, beside the baseline
  TITLE: Leaderboard
  PUBLISH_REPORTS: "false" # "true" links each run's report, which publishes some of its clips

jobs:
  evaluate:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    permissions:
      contents: read
    outputs:
      site: ${{ steps.site.outcome }}
      artifact: site-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"

      - name: Install stepeval
        id: install
        env:
          SOURCE: ${{ vars.STEPEVAL_SOURCE }}
        run: |
          # stepeval is not on PyPI, so a bare name could fetch a stranger's package.
          case "$SOURCE" in
            git+* | ./* | /*) python -m pip install "$SOURCE" ;;
            *)
              echo "::error::Set the repository variable STEPEVAL_SOURCE to git+URL@COMMIT, or to ./PATH of a checkout."
              exit 1
              ;;
          esac

      - name: Restore the store, the records and the baseline
        id: restore
        uses: actions/cache/restore@v5
        with:
          path: .stepeval
          key: stepeval-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: stepeval-

      - name: Check that the baseline was not lost
        id: kept
        env:
          NEW_BASELINE: ${{ inputs.new_baseline }}
        run: |
          # Starting afresh unasked would pay for every verdict again, and pass a worse model.
          if [ ! -e .stepeval/started ] && [ "$GITHUB_RUN_NUMBER" != 1 ] && [ "$NEW_BASELINE" != true ]; then
            message="No cache was found, so there is no baseline. To make one, run this workflow by hand with new_baseline."
            echo "::error::$message"
            echo "$message" >> "$GITHUB_STEP_SUMMARY"
            exit 1
          fi
          mkdir -p .stepeval/runs
          touch .stepeval/started

      - name: Look for this commit's record
        id: commit
        run: |
          name="commit-${GITHUB_SHA:0:7}"
          echo "name=$name" >> "$GITHUB_OUTPUT"
          # This file's date is that of the commit's first job.
          grep -qsx "$name" .stepeval/commit || echo "$name" > .stepeval/commit
          # A newer package, or a model that samples, could give new clips for the same commit.
          if [ -d ".stepeval/runs/$name" ] && [ "$GITHUB_EVENT_NAME" != workflow_dispatch ]; then
            mkdir -p "$RUNNER_TEMP/run"
            cp -r ".stepeval/runs/$name" "$RUNNER_TEMP/run/"
            echo "This commit was scored before, so nothing was made or judged." >> "$GITHUB_STEP_SUMMARY"
          else
            echo "new=true" >> "$GITHUB_OUTPUT"
          fi

      # If a step of your own installs your system or fetches its clips, it goes here.
      # Give it the same `if` as the next step.

      - name: Run within the budget
        id: run
        if: ${{ steps.commit.outputs.new == 'true' }}
        timeout-minutes: 330 # less than the job's, which leaves time to save the store
        env:
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          NAME: ${{ steps.commit.outputs.name }}
        run: |
          baseline=.stepeval/runs/baseline
          if [ ! -d "$baseline" ] || [ "$EARLY_STOP" != true ] || [ "$GITHUB_EVENT_NAME" = workflow_dispatch ]; then
            baseline=none
          fi
          if ! lm_eval --config "$CONFIG" --model_args "name=$NAME" --output_path "$RUNNER_TEMP/run" \
              --metadata "{\"cache_dir\": \".stepeval/store\", \"baseline\": \"$baseline\"}"; then
            echo "The run did not finish, so nothing was gated. Its log says why. Its verdicts are kept for the next run." >> "$GITHUB_STEP_SUMMARY"
            exit 1
          fi
          stepeval report "$RUNNER_TEMP/run/$NAME" --public --audio-mb 3 --cache_dir .stepeval/store \
            -o "$RUNNER_TEMP/run/$NAME/report.html" || echo "::warning::No report was written."
          rm -rf ".stepeval/runs/$NAME"
          cp -r "$RUNNER_TEMP/run/$NAME" .stepeval/runs/

      - name: Gate against the baseline
        id: gate
        env:
          NEW_BASELINE: ${{ inputs.new_baseline }}
        run: |
          # The baseline moves only when asked to, or many small drops would each pass.
          if [ ! -d .stepeval/runs/baseline ] || [ "$NEW_BASELINE" = true ]; then
            rm -rf .stepeval/runs/baseline
            cp -r "$RUNNER_TEMP/run" .stepeval/runs/baseline
            echo "This run is now the baseline. It was not gated." >> "$GITHUB_STEP_SUMMARY"
          elif diff -rq "$RUNNER_TEMP/run" .stepeval/runs/baseline > /dev/null; then
            echo "Its record is the baseline, so there is nothing to gate." >> "$GITHUB_STEP_SUMMARY"
          else
            stepeval gate "$RUNNER_TEMP/run" --baseline .stepeval/runs/baseline \
              --markdown "$GITHUB_STEP_SUMMARY" --junit "$RUNNER_TEMP/run/gate.xml"
          fi

      - name: Build the leaderboard
        id: board
        if: ${{ !cancelled() && steps.gate.outcome != 'skipped' }}
        run: |
          find .stepeval/runs -maxdepth 1 -name 'commit-*' -printf '%T@ %p\n' |
            sort -rn | tail -n "+$((KEEP_RUNS + 1))" | cut -d ' ' -f 2 | xargs -r rm -r
          options=(--title "$TITLE")
          if [ "$PUBLISH_REPORTS" = true ]; then options+=(--reports); fi
          stepeval leaderboard .stepeval/runs -o "$RUNNER_TEMP/site" "${options[@]}"
          cat "$RUNNER_TEMP/site/leaderboard.md" >> "$GITHUB_STEP_SUMMARY"

      # A cache that is too large is not saved, and its verdicts would be lost with the clips.
      - name: Fit the store into the cache
        id: fit
        if: ${{ always() && steps.kept.outcome == 'success' }}
        run: |
          excess() { echo "$(($(du -sb .stepeval | cut -f 1) - CACHE_MB * 1000000))"; }
          if [ "$(excess)" -le 0 ]; then exit 0; fi
          # Earlier commits' clips go first. Then this commit's newest, which are judged last.
          seconds=$(($(date +%s) - $(stat -c %Y .stepeval/commit)))
          stepeval cache prune --older-than "$(awk "BEGIN { print $seconds / 86400 }")" --yes \
            --cache_dir .stepeval/store || echo "::warning::Earlier commits' clips were not pruned."
          find .stepeval/store -path '.stepeval/store/clips/*' -type f -printf '%T@ %s %p\n' | sort -rn |
            awk -v excess="$(excess)" 'excess > 0 { excess -= $2; print $3 }' | xargs -r rm

      # Also after a failure or a cancellation, since those verdicts were paid for.
      - name: Save the store, the records and the baseline
        id: save
        if: ${{ always() && steps.kept.outcome == 'success' }}
        uses: actions/cache/save@v5
        with:
          path: .stepeval
          key: stepeval-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Keep this run's record
        if: ${{ always() && steps.kept.outcome == 'success' }}
        uses: actions/upload-artifact@v7
        with:
          name: run-${{ github.run_attempt }}
          path: ${{ runner.temp }}/run
          if-no-files-found: ignore

      - name: Upload the leaderboard
        id: site
        if: ${{ !cancelled() && steps.board.outcome == 'success' }}
        uses: actions/upload-pages-artifact@v5
        with:
          name: site-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site

  # In a public repository, GitHub turns off a schedule after 60 days with no commit, and the cache
  # would then be lost. Enabling the workflow again restarts that count.
  keep-schedule:
    if: ${{ github.event_name == 'schedule' }}
    runs-on: ubuntu-latest
    permissions:
      actions: write
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          file="${GITHUB_WORKFLOW_REF%%@*}"
          gh api --method PUT "repos/$GITHUB_REPOSITORY/actions/workflows/${file##*/}/enable"

  # It runs none of your code and sees no key. Remove it to keep the leaderboard off the web.
  publish:
    needs: evaluate
    if: ${{ !cancelled() && needs.evaluate.outputs.site == 'success' && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
        with:
          artifact_name: ${{ needs.evaluate.outputs.artifact }}
