name: Upload results
description: Uploads the folder `results`, unless it is too large to be only results.

inputs:
  name:
    description: The artifact's name. The summary job merges those that start with "results-".
    required: true

runs:
  using: composite
  steps:
    - name: Check the size
      shell: bash
      env:
        MOST_MEGABYTES: 50
      run: |
        megabytes=$(du -sm results | cut -f1)
        if ((megabytes > MOST_MEGABYTES)); then
          echo "::error::The results take $megabytes MB, and at most $MOST_MEGABYTES are uploaded."
          exit 1
        fi
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: results
        if-no-files-found: error
        overwrite: true
        retention-days: 14
