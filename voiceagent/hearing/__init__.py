"""From the microphone's audio to speech edges and transcripts."""
