"""The application: commands, long-running processes, and everything that joins the other three packages.

It may import `offline_training`, `inference` and `streams`. Each line below may import only later lines:

    cli
    demo | console | retraining
    api | archive
    runtime
    erasure | monitoring | stack
    settings | click_logs
    setting_groups | log_format
"""
