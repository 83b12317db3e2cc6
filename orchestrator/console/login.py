"""The login form of the console."""

from django.contrib.auth.base_user import AbstractBaseUser
from unfold.forms import AuthenticationForm


class LoginForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "The user name or password is wrong.",
    }

    def confirm_login_allowed(self, user: AbstractBaseUser) -> None:
        """Lets in users who are not staff. The authentication backend has already refused inactive users."""
