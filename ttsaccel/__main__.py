from ttsaccel.cli import main

main()
