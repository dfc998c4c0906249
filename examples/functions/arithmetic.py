from pydantic import BaseModel, Field


class Numbers(BaseModel):
    a: int = Field(description="The first number.")
    b: int = Field(description="The second number.")


def numsum(numbers: Numbers) -> int:
    """Add two numbers."""
    return numbers.a + numbers.b


def numprod(numbers: Numbers) -> int:
    """Multiply two numbers."""
    return numbers.a * numbers.b
