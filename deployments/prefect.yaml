# For teams with their own Prefect server and work pool. Set the folder, the zone and the pool's name, then:
#   prefect deploy --all
# The pool's workers need wqcast installed, and the project's folder on a disk that lasts between runs.
name: wqcast

# The flows come from the installed package, so there is no code to pull.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: &folder /srv/wqcast

deployments:
  - name: nightly
    entrypoint: wqcast.flows.nightly.nightly
    parameters:
      folder: *folder
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    work_pool: &pool
      name: wqcast

  - name: backfill
    entrypoint: wqcast.flows.backfill.backfill
    parameters:
      folder: *folder
    work_pool: *pool
