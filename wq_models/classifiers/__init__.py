"""Next-day classifiers: will a limit be broken, and which GB 3838 class will a section be in?"""
