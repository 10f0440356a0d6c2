"""The one reader of the providers' forms, wherever a dialect finds them.

It knows GenAI parts, OpenAI chat and Responses, Anthropic, Bedrock, Gemini, LangChain and Vercel. It knows no
attribute names.
"""
